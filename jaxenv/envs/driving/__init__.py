"""A car among traffic, on lanes that are polylines. Lengths are in metres, times in seconds and angles in radians."""

from jaxenv.core.registry import add

add(
    "Driving-v0",
    f"{__name__}.driving:Driving",
    recipe=dict(num_envs=128, entropy_coef=0.0, initial_std=0.5, learning_rate=1e-3),
    keys={"": (0, 0), "up": (1, 0), "down": (-1, 0), "left": (0, 0.6), "right": (0, -0.6)},
)
