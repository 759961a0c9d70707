"""The rows of contacts, limits and friction loss, and their solver."""
