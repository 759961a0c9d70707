"""Proximal policy optimisation: one iteration, its gradient steps, and the compiled programs that hold both."""
