"""Measuring how fast envs step, and where a loop's time goes."""
