"""Reads a Python environment. A Snapshot says what is there."""
