"""Tasks that Gymnasium runs on Box2D."""

from jaxenv.core.registry import ORIGINAL_ATTRIBUTES, add

ORIGINAL_ATTRIBUTES.add("lander")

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

_WALKER = dict(
    num_envs=256,
    total_steps=8_000_000,
    num_steps=64,
    gamma=0.99,
    entropy_coef=0.0,
    initial_std=0.6,
    learning_rate=1e-3,
    normalize_values=True,
    desired_kl=0.02,
)
_WALKER_KEYS = {  # A pair of keys for each hip, and below it a pair for that leg's knee.
    "": (0, 0, 0, 0),
    **{"q": (-1, 0, 0, 0), "w": (1, 0, 0, 0), "a": (0, -1, 0, 0), "s": (0, 1, 0, 0)},
    **{"i": (0, 0, -1, 0), "o": (0, 0, 1, 0), "k": (0, 0, 0, -1), "l": (0, 0, 0, 1)},
}

add("BipedalWalker-v3", f"{__name__}.bipedal_walker:BipedalWalker", recipe=_WALKER, keys=_WALKER_KEYS)
add(
    "BipedalWalkerHardcore-v3",
    f"{__name__}.bipedal_walker:BipedalWalker",
    defaults={"hardcore": True, "max_episode_steps": 2000},
    recipe=dict(_WALKER, total_steps=18_000_000, entropy_coef=0.003, activation="elu"),
    keys=_WALKER_KEYS,
)
