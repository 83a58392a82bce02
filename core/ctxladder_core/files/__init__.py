"""Everything that touches a file, apart from what a provider knows about its own folders."""
