"""Tasks that Gymnasium runs on Box2D."""

from jaxenv.core.registry import add

_LANDER = dict(
    num_envs=128,
    total_steps=2_500_000,
    num_steps=128,
    gamma=0.999,
    gae_lambda=0.98,
    normalize_values=True,
    desired_kl=0.01,
)

add(
    "LunarLander-v3",
    f"{__name__}.lunar_lander:LunarLander",
    recipe=_LANDER,
    keys={"": 0, "up": 2, "left": 1, "right": 3},
)
add(
    "LunarLanderContinuous-v3",
    f"{__name__}.lunar_lander:LunarLander",
    defaults={"continuous": True},
    recipe=_LANDER,
    keys={"": (0, 0), "up": (1, 0), "left": (0, -1), "right": (0, 1)},
)
