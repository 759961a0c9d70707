"""A person at the keyboard."""
