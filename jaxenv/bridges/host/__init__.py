"""The side of a bridge that runs the envs. Nothing here imports JAX: workers load it, and so do host callbacks."""
