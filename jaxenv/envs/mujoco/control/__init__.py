"""The benchmark tasks of the DeepMind Control Suite, under Shimmy's ids."""

from typing import Any

from jaxenv.core.registry import add

_PPO = dict(
    num_envs=256,
    num_steps=32,
    total_steps=10_000_000,
    learning_rate=1e-3,
    entropy_coef=0.003,
    initial_std=0.6,
    normalize_values=True,
    desired_kl=0.02,
)


def _add(domain: str, class_name: str, tasks: dict[str, dict[str, Any]], **recipe: Any) -> None:
    for task, defaults in tasks.items():
        entry_point = f"{__name__}.{domain}:{class_name}"
        add(f"dm_control/{domain}-{task}-v0", entry_point, defaults=defaults, recipe=_PPO | recipe, was_bridged=True)


_add("acrobot", "Acrobot", {"swingup": {}, "swingup_sparse": {"sparse": True}})
_add("ball_in_cup", "BallInCup", {"catch": {}})
_add("cartpole", "Cartpole", {"balance": {}, "balance_sparse": {"sparse": True}})
_add("cartpole", "Cartpole", {"swingup": {"swing_up": True}, "swingup_sparse": {"swing_up": True, "sparse": True}})
_add("cheetah", "Cheetah", {"run": {}})
_add("finger", "Spin", {"spin": {}})
_add("finger", "Turn", {"turn_easy": {}, "turn_hard": {"target_radius": 0.03}})
_add("fish", "Upright", {"upright": {}})
_add("fish", "Swim", {"swim": {}})
_add("hopper", "Hopper", {"stand": {}, "hop": {"hopping": True}})
_add("humanoid", "Humanoid", {"stand": {}, "walk": {"move_speed": 1.0}, "run": {"move_speed": 10.0}})
_add("pendulum", "Pendulum", {"swingup": {}})
_add("point_mass", "PointMass", {"easy": {}})
_add("reacher", "Reacher", {"easy": {}, "hard": {"target_radius": 0.015}})
_add("swimmer", "Swimmer", {"swimmer6": {}, "swimmer15": {"xml_file": "dm_control/swimmer15.xml"}})
_add("walker", "Walker", {"stand": {}, "walk": {"move_speed": 1.0}, "run": {"move_speed": 8.0}})
