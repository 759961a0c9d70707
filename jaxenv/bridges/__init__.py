"""Other people's envs behind the VectorEnv interface, through host callbacks."""
