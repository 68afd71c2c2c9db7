"""Plumbing that knows nothing of GPUs or packages.

Child processes, threads, atomic writes, hashes, text, typed access to TOML and JSON, and the loader belong here.
"""
