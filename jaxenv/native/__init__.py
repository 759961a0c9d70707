"""From one Env to many instances, with their random streams and spare starts."""
