"""MuJoCo's models, and an engine that steps them as MuJoCo does."""
