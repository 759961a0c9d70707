"""Where the shapes, lights and cameras of a picture are, as `mj_camlight` and `mjv_updateScene` place them."""
