"""Tasks with several players in one world."""
