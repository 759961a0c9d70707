"""Tasks that Gymnasium runs on Box2D."""
