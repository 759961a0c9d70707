"""What `jaxenv doctor` finds out about a machine."""
