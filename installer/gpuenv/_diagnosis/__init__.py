"""Turns the evidence about an environment into findings, and findings into a repair.

Each cause is one `Cause` row, with the rules that recognise it, in the table `CAUSES` at the end of its family's
module. Its id is listed in `findings/ids.toml`. What only text can show is in `_logs`.
"""
