"""Running a policy in envs: rollouts and evaluation."""
