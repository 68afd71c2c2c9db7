"""Resolves a user's requirements with uv, together with one CuPy and the vendor's wheels that go with it."""
