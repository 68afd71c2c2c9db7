"""Makes a bundle for a machine with no network. `_sources.bundle` reads one."""
