"""Writes wheels that have the patches built in."""
