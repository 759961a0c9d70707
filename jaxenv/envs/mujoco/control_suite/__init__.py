"""The tasks of the DeepMind Control Suite, under Shimmy's ids."""

from typing import Any

from jaxenv.core.registry import add

_PPO = dict(learning_rate=1e-3, entropy_coef=0.01, normalize_values=True, desired_kl=0.02)
_LEGS = dict(_PPO, num_envs=256, num_steps=64, total_steps=12_000_000, gamma=0.98, initial_std=0.8, activation="elu")
_RUNNING = dict(_PPO, num_envs=256, num_steps=32, total_steps=8_000_000, entropy_coef=0.003, initial_std=0.6)
_SWINGING = dict(_PPO, num_envs=32, num_steps=500, total_steps=6_000_000, gamma=0.995)  # A swing pays seconds later.

# These tasks are decided in their first seconds, so they train on short episodes. Where the reward is sparse, a rollout
# holds whole ones: the instances start together, and the policy forgets the way while it sees only the goal.
_SHORT = dict(_PPO, num_epochs=2, activation="elu", learning_rate=2e-3, entropy_coef=0.005, num_envs=64)
_NEAR = dict(_SHORT, num_steps=128, episode_steps=128, gamma=0.98, gae_lambda=0.9, hidden_sizes=(32, 32))
_FAR = dict(_SHORT, num_steps=256, episode_steps=256, num_minibatches=16, hidden_sizes=(32, 32))
_BALANCING = dict(_FAR, num_envs=32, num_steps=500, episode_steps=500, gamma=0.995, gae_lambda=0.97)
_QUICK = dict(_NEAR, num_envs=256, num_steps=32, learning_rate=3e-3, total_steps=3_000_000)
_TURNING = dict(_SHORT, num_envs=128, num_steps=128, episode_steps=128, num_minibatches=16, initial_std=2.0)
_SWIMMING = dict(_FAR, hidden_sizes=(64, 64), entropy_coef=0.001, total_steps=8_000_000)
_RISING = dict(_NEAR, hidden_sizes=(64, 64), initial_std=0.8)
_STANDING = dict(_RISING, num_envs=256, num_steps=32, episode_steps=200, total_steps=3_000_000)
_STRIDING = dict(_RISING, episode_steps=256, total_steps=8_000_000)
_HOPPING = dict(_STRIDING, gamma=0.99, gae_lambda=0.95, total_steps=30_000_000)
_HANDLING = dict(_TURNING, episode_steps=256, total_steps=12_000_000, entropy_coef=0.002)
_STACKING = dict(_HANDLING, total_steps=8_000_000)

# Noise alone never swings the pole up. With a small lambda, the policy follows the critic to it.
_PUMPING = dict(_FAR, gamma=0.995, gae_lambda=0.75, entropy_coef=0.01, num_minibatches=32, desired_kl=0.0)
_PUMPING |= dict(activation="relu", total_steps=8_000_000)
_FLAILING = dict(_PUMPING, num_envs=256, num_minibatches=64, episode_steps=512, learning_rate=1e-3)
_SPARSE_POLE = dict(_FLAILING, total_steps=32_000_000, initial_std=3.0, gae_lambda=0.9, entropy_coef=0.03)
_POLES = dict(_FLAILING, total_steps=80_000_000, initial_std=2.0, gae_lambda=0.85, entropy_coef=0.02)
_POLES |= dict(hidden_sizes=(64, 64))
_ACROBOT = dict(_POLES, episode_steps=768, learning_rate=2e-3, entropy_coef=0.005)

# With little noise, a body that has fallen never finds its way up. The quadruped's motors also filter the noise.
_GETTING_UP = dict(_RISING, num_envs=256, num_steps=64, num_minibatches=16, gamma=0.99, total_steps=30_000_000)
_GETTING_UP |= dict(initial_std=1.0, entropy_coef=0.01)
_RIGHTING = dict(_STANDING, episode_steps=160, total_steps=12_000_000, initial_std=2.0, entropy_coef=0.0)

_HUMANOID = dict(_RISING, total_steps=12_000_000, hidden_sizes=(128, 64), initial_std=0.6, entropy_coef=0.002)
_HUMANOID |= dict(gamma=0.97, learning_rate=1e-3)
# With 38 or 56 motors a step is costly, so each transition is used more often.
_MANY_MOTORS = dict(_HUMANOID, num_envs=128, num_steps=32, num_epochs=4, num_minibatches=4, total_steps=2_500_000)
_MANY_MOTORS |= dict(initial_std=0.3, entropy_coef=0.0, desired_kl=0.04)

_REGULATING = dict(_BALANCING, episode_steps=0, max_episode_steps=1000, total_steps=6_000_000, gamma=0.999)
_REGULATING |= dict(gae_lambda=0.95, entropy_coef=0.02, desired_kl=0.005)


def _add(domain: str, class_name: str, recipe: dict[str, Any], **tasks: dict[str, Any]) -> None:
    for task, defaults in tasks.items():
        entry_point = f"{__name__}.{domain.lower()}:{class_name}"
        add(f"dm_control/{domain}-{task}-v0", entry_point, defaults=defaults, recipe=recipe)


def _on(model: str, **defaults: Any) -> dict[str, Any]:
    return dict(defaults, xml_file=f"dm_control/{model}.xml")


_add("acrobot", "Acrobot", _ACROBOT, swingup={})
_add("acrobot", "Acrobot", _ACROBOT, swingup_sparse=dict(sparse=True))
_add("ball_in_cup", "BallInCup", _QUICK, catch={})
_add("cartpole", "Cartpole", dict(_FAR, total_steps=3_000_000), balance={})
_add("cartpole", "Cartpole", dict(_BALANCING, total_steps=4_000_000), balance_sparse=dict(sparse=True))
_add("cartpole", "Cartpole", _SWINGING, swingup=dict(swing_up=True))
_add("cartpole", "Cartpole", _SPARSE_POLE, swingup_sparse=dict(swing_up=True, sparse=True))
_add("cartpole", "Cartpole", _POLES, two_poles=_on("cartpole_two_poles", swing_up=True))
_add("cartpole", "Cartpole", _POLES, three_poles=_on("cartpole_three_poles", swing_up=True))
_add("cheetah", "Cheetah", _RUNNING, run={})
_add("dog", "Dog", _MANY_MOTORS, stand={}, walk=dict(move_speed=1.0))
_add("dog", "Dog", _MANY_MOTORS, trot=dict(move_speed=3.0), run=dict(move_speed=9.0))
_add("dog", "DogFetch", _MANY_MOTORS, fetch={})
_add("finger", "Spin", _QUICK, spin={})
_add("finger", "Turn", dict(_TURNING, total_steps=6_000_000), turn_easy={})
_add("finger", "Turn", dict(_TURNING, total_steps=10_000_000), turn_hard=dict(target_radius=0.03))
_add("fish", "Upright", _QUICK, upright={})
_add("fish", "Swim", dict(_SWIMMING, total_steps=12_000_000, initial_std=0.6), swim={})
_add("hopper", "Hopper", _GETTING_UP, stand={})
_add("hopper", "Hopper", _HOPPING, hop=dict(hopping=True))
_add("humanoid", "Humanoid", _HUMANOID, stand={}, walk=dict(move_speed=1.0), run=dict(move_speed=10.0))
_add("humanoid", "Humanoid", _HUMANOID, run_pure_state=dict(move_speed=10.0, pure_state=True))
_add("humanoid_CMU", "HumanoidCMU", _MANY_MOTORS, stand={}, walk=dict(move_speed=1.0), run=dict(move_speed=10.0))
_add("lqr", "LQR", _REGULATING, lqr_2_1={}, lqr_6_2=_on("lqr_6_2"))
_add("manipulator", "Manipulator", _HANDLING, bring_ball={})
_add("manipulator", "Manipulator", _HANDLING, bring_peg=_on("manipulator_bring_peg", use_peg=True))
_add("manipulator", "Manipulator", _HANDLING, insert_ball=_on("manipulator_insert_ball", insert=True))
_add("manipulator", "Manipulator", _HANDLING, insert_peg=_on("manipulator_insert_peg", use_peg=True, insert=True))
_add("pendulum", "Pendulum", _PUMPING, swingup={})
_add("point_mass", "PointMass", dict(_FAR, total_steps=3_000_000), easy={})
_add("point_mass", "PointMassHard", dict(_SWIMMING, num_envs=256, total_steps=60_000_000), hard={})
_add("quadruped", "Quadruped", dict(_RIGHTING, initial_std=3.0, entropy_coef=0.002), walk={})
_add("quadruped", "Quadruped", _RIGHTING, run=dict(move_speed=5.0))
_add("quadruped", "QuadrupedEscape", dict(_RIGHTING, total_steps=4_000_000), escape={})
_add("quadruped", "QuadrupedFetch", dict(_RIGHTING, total_steps=10_000_000), fetch={})
_add("reacher", "Reacher", dict(_NEAR, total_steps=4_000_000), easy={})
_add("reacher", "Reacher", dict(_NEAR, total_steps=6_000_000), hard=dict(target_radius=0.015))
_add("stacker", "Stacker", _STACKING, stack_2={}, stack_4=_on("stacker_stack_4", n_boxes=4))
_add("swimmer", "Swimmer", _SWIMMING, swimmer6={})
_add("swimmer", "Swimmer", dict(_SWIMMING, total_steps=32_000_000), swimmer15=_on("swimmer15"))
_add("walker", "Walker", _STANDING, stand={})
_add("walker", "Walker", _LEGS, walk=dict(move_speed=1.0))
_add("walker", "Walker", _STRIDING, run=dict(move_speed=8.0))
