"""Finding the mistakes that authors make in envs."""
