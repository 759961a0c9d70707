"""Choosing actions by trying them in a model."""
