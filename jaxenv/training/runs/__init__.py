"""A run: what defines it, its folder and its checkpoints."""
