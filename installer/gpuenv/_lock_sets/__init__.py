"""Writes a lock for each target: the user's with `lock create`, and a catalog's with `lock update`."""
