"""Loops that run a policy over a VectorEnv."""
