"""The dynamics without constraints, which MuJoCo calls smooth."""
