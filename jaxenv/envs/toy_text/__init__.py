"""Gymnasium's small discrete tasks."""

from jaxenv.core.registry import ORIGINAL_ATTRIBUTES, add

ORIGINAL_ATTRIBUTES.update({"P", "s"})

_ONE_HOT = dict(num_envs=256, normalize_observations=False)
# On one-hot inputs, a linear layer is a table.
_TABLE = dict(_ONE_HOT, hidden_sizes=(), learning_rate=0.05, total_steps=2_000_000)

add("Blackjack-v1", f"{__name__}.blackjack:Blackjack", recipe=dict(_ONE_HOT, gamma=1.0))
add(
    "CliffWalking-v1",
    f"{__name__}.cliff_walking:CliffWalking",
    recipe=dict(_ONE_HOT, num_envs=64, max_episode_steps=200, entropy_coef=0.05),
)
add("FrozenLake-v1", f"{__name__}.frozen_lake:FrozenLake", recipe=_TABLE)
add(
    "FrozenLake8x8-v1",
    f"{__name__}.frozen_lake:FrozenLake",
    defaults={"map_name": "8x8", "max_episode_steps": 200},
    recipe=dict(_TABLE, gamma=0.995),
)
add("Taxi-v4", f"{__name__}.taxi:Taxi", recipe=dict(_TABLE, entropy_coef=0.03, learning_rate=0.1))
