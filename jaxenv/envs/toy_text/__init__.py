"""Gymnasium's small discrete tasks."""
