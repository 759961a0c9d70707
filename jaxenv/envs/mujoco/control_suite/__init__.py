"""The tasks of the DeepMind Control Suite, under Shimmy's ids."""

from typing import Any

from jaxenv.core.registry import add

_PPO = dict(learning_rate=1e-3, entropy_coef=0.01, normalize_values=True, desired_kl=0.02)
_LEGS = dict(_PPO, num_envs=256, num_steps=64, total_steps=12_000_000, gamma=0.98, initial_std=0.8, activation="elu")
_RUNNING = dict(_PPO, num_envs=256, num_steps=32, total_steps=8_000_000, entropy_coef=0.003, initial_std=0.6)
_REACHING = dict(_LEGS, num_envs=512, num_steps=32, total_steps=8_000_000)  # More instances see more targets.
_SWINGING = dict(_PPO, num_envs=32, num_steps=500, total_steps=6_000_000, gamma=0.995)  # A swing pays seconds later.
_REGULATING = dict(_RUNNING, total_steps=2_000_000, max_episode_steps=1000)


def _add(domain: str, class_name: str, recipe: dict[str, Any], **tasks: dict[str, Any]) -> None:
    for task, defaults in tasks.items():
        entry_point = f"{__name__}.{domain.lower()}:{class_name}"
        add(f"dm_control/{domain}-{task}-v0", entry_point, defaults=defaults, recipe=recipe)


def _on(model: str, **defaults: Any) -> dict[str, Any]:
    return dict(defaults, xml_file=f"dm_control/{model}.xml")


_add("acrobot", "Acrobot", _SWINGING, swingup={}, swingup_sparse=dict(sparse=True))
_add("ball_in_cup", "BallInCup", _REACHING, catch={})
_add("cartpole", "Cartpole", _SWINGING, balance={}, balance_sparse=dict(sparse=True))
_add("cartpole", "Cartpole", _SWINGING, swingup=dict(swing_up=True), swingup_sparse=dict(swing_up=True, sparse=True))
_add("cartpole", "Cartpole", _SWINGING, two_poles=_on("cartpole_two_poles", swing_up=True))
_add("cartpole", "Cartpole", _SWINGING, three_poles=_on("cartpole_three_poles", swing_up=True))
_add("cheetah", "Cheetah", _RUNNING, run={})
_add("dog", "Dog", _LEGS, stand={}, walk=dict(move_speed=1.0), trot=dict(move_speed=3.0), run=dict(move_speed=9.0))
_add("dog", "DogFetch", _LEGS, fetch={})
_add("finger", "Spin", _REACHING, spin={})
_add("finger", "Turn", _REACHING, turn_easy={}, turn_hard=dict(target_radius=0.03))
_add("fish", "Upright", _REACHING, upright={})
_add("fish", "Swim", _REACHING, swim={})
_add("hopper", "Hopper", _LEGS, stand={}, hop=dict(hopping=True))
_add("humanoid", "Humanoid", _LEGS, stand={}, walk=dict(move_speed=1.0), run=dict(move_speed=10.0))
_add("humanoid", "Humanoid", _LEGS, run_pure_state=dict(move_speed=10.0, pure_state=True))
_add("humanoid_CMU", "HumanoidCMU", _LEGS, stand={}, walk=dict(move_speed=1.0), run=dict(move_speed=10.0))
_add("lqr", "LQR", _REGULATING, lqr_2_1={}, lqr_6_2=_on("lqr_6_2"))
_add("manipulator", "Manipulator", _REACHING, bring_ball={}, bring_peg=_on("manipulator_bring_peg", use_peg=True))
_add("manipulator", "Manipulator", _REACHING, insert_ball=_on("manipulator_insert_ball", insert=True))
_add("manipulator", "Manipulator", _REACHING, insert_peg=_on("manipulator_insert_peg", use_peg=True, insert=True))
_add("pendulum", "Pendulum", _SWINGING, swingup={})
_add("point_mass", "PointMass", _REACHING, easy={})
_add("point_mass", "PointMassHard", _REACHING, hard={})
_add("quadruped", "Quadruped", _LEGS, walk={}, run=dict(move_speed=5.0))
_add("quadruped", "QuadrupedEscape", _LEGS, escape={})
_add("quadruped", "QuadrupedFetch", _LEGS, fetch={})
_add("reacher", "Reacher", _REACHING, easy={}, hard=dict(target_radius=0.015))
_add("stacker", "Stacker", _REACHING, stack_2={}, stack_4=_on("stacker_stack_4", n_boxes=4))
_add("swimmer", "Swimmer", _REACHING, swimmer6={}, swimmer15=_on("swimmer15"))
_add("walker", "Walker", _LEGS, stand={}, walk=dict(move_speed=1.0), run=dict(move_speed=8.0))
