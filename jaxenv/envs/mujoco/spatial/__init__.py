"""The tasks in three dimensions."""
