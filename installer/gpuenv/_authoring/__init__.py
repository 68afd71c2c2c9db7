"""Makes a new patch from edits to a copy of a package."""
