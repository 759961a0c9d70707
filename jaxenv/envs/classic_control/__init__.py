"""Gymnasium's classic control tasks."""

from jaxenv.core.registry import ORIGINAL_ATTRIBUTES, add

ORIGINAL_ATTRIBUTES.add("last_u")

_PUSHES = {"": 1, "left": 0, "right": 2}

add("Acrobot-v1", f"{__name__}.acrobot:Acrobot", keys=_PUSHES)
add(
    "CartPole-v1",
    f"{__name__}.cartpole:CartPole",
    recipe=dict(total_steps=200_000, num_steps=128, gamma=0.995, gae_lambda=0.98),
    keys={"left": 0, "right": 1},
)
add("MountainCar-v0", f"{__name__}.mountain_car:MountainCar", recipe=dict(total_steps=2_000_000), keys=_PUSHES)
add("MountainCarContinuous-v0", f"{__name__}.mountain_car:MountainCarContinuous")
add("Pendulum-v1", f"{__name__}.pendulum:Pendulum", recipe=dict(num_envs=128, total_steps=1_500_000, gamma=0.98))
