"""Collision detection. `colliders.py` has the table of the pairs of geoms that are simulated."""
