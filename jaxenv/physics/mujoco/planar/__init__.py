"""The engine for bodies that move in a plane. It unrolls every contact."""
