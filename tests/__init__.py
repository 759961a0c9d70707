"""A regular package, since one that a dependency installs under this name would hide a namespace package."""
