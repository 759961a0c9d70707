"""The networks that PPO trains, and their distributions over actions."""
