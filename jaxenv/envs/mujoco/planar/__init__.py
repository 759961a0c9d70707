"""The tasks whose bodies move in a plane."""
