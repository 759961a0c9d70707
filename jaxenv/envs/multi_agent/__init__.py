"""Tasks with several players in one world."""

from jaxenv.core.registry import add

add(
    "Paddle-v0",
    f"{__name__}.paddle:Paddle",
    has_agents=True,
    recipe=dict(total_steps=3_000_000, num_steps=128),
    keys={"": 0, "up": 1, "down": 2},
)
add(
    "SimpleSpread-v4",
    f"{__name__}.simple_spread:SimpleSpread",
    has_agents=True,
    recipe=dict(num_envs=128, total_steps=4_000_000, num_steps=25, gamma=0.9),
    keys={"": 0, "left": 1, "right": 2, "down": 3, "up": 4},
)
