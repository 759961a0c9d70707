"""The simulators that envs call. They know nothing of rewards."""
