"""Geometry on separate scalars, which is how a kernel holds them."""
