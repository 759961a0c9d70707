"""Writing metrics in another process."""
