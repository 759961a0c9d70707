"""From a MuJoCo model and a state to a picture."""
