"""Tasks that Gymnasium runs on MuJoCo, and whose bodies move in a plane."""
