"""Explains a log, or the output of a failed check, with the rows in `findings/*.toml`.

`findings/README.md` describes a row. Nothing here is worded for the user, and nothing reads that wording.
"""
