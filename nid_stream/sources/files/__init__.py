"""Files, directories and globs: listing, following, and tracking the read position of each file."""
