"""The tasks that Gymnasium runs on MuJoCo, under its ids."""

from jaxenv.core.registry import ORIGINAL_ATTRIBUTES, REGISTRY, add

ORIGINAL_ATTRIBUTES.update({"data", "model"})

_PPO = dict(total_steps=6_000_000, num_steps=32, learning_rate=1e-3, entropy_coef=0.0, initial_std=0.6)
_ADAPTIVE = dict(_PPO, normalize_values=True, desired_kl=0.02)
_FRESH = dict(_ADAPTIVE, num_epochs=2, activation="elu", entropy_coef=0.005)  # A step costs less than learning from it.

# With much more noise, the cheetah learns to run on its back.
_CHEETAH = dict(_FRESH, num_envs=512, num_minibatches=16, initial_std=0.5, gamma=0.98, gae_lambda=0.9)
# With a gamma of 0.999 and less noise, the hopper learns to stand still.
_HOPPER = dict(_FRESH, num_envs=256, num_steps=64, initial_std=0.8, gamma=0.995, learning_rate=2e-3)

add(
    "HalfCheetah-v5",
    f"{__name__}.half_cheetah:HalfCheetah",
    recipe=dict(_CHEETAH, total_steps=12_000_000, episode_steps=300),
)
add(
    "Hopper-v5",
    f"{__name__}.hopper:Hopper",
    recipe=dict(_HOPPER, total_steps=8_000_000),
)
add(
    "InvertedDoublePendulum-v5",
    f"{__name__}.inverted_double_pendulum:InvertedDoublePendulum",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=64, desired_kl=0.01, entropy_coef=0.01, initial_std=0.4),
)
add(
    "InvertedPendulum-v5",
    f"{__name__}.inverted_pendulum:InvertedPendulum",
    recipe=dict(_PPO, total_steps=500_000, num_steps=64, initial_std=0.3),
)
add(
    "Reacher-v5",
    f"{__name__}.reacher:Reacher",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=50, total_steps=5_000_000, gamma=0.97, initial_std=0.3),
)
add(
    "Swimmer-v5",
    f"{__name__}.swimmer:Swimmer",
    recipe=dict(
        _ADAPTIVE,
        num_envs=32,
        num_steps=1000,
        num_minibatches=32,
        total_steps=24_000_000,
        gamma=0.9995,
        gae_lambda=0.98,
        entropy_coef=0.02,
        initial_std=1.0,
    ),
)
add(
    "Walker2d-v5",
    f"{__name__}.walker2d:Walker2d",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=64, total_steps=12_000_000),
)

_SPATIAL_PPO = dict(_PPO, num_envs=256, learning_rate=5e-4, initial_std=0.3)

add(
    "Ant-v5",
    f"{__name__}.ant:Ant",
    recipe=dict(_ADAPTIVE, num_envs=256, initial_std=0.3),
)
add(
    "Humanoid-v5",
    f"{__name__}.humanoid:Humanoid",
    recipe=dict(_ADAPTIVE, num_envs=256, total_steps=7_000_000, initial_std=0.4),
)
add(
    "HumanoidStandup-v5",
    f"{__name__}.humanoid:HumanoidStandup",
    recipe=dict(_SPATIAL_PPO, total_steps=5_000_000, initial_std=0.2),
)
add(
    "Pusher-v5",
    f"{__name__}.pusher:Pusher",
    recipe=dict(_SPATIAL_PPO, total_steps=5_000_000, gamma=0.97, learning_rate=1e-3, initial_std=0.5),
)


def _add_v4(name: str) -> None:
    """It has the recipe of -v5. The ids before it ran on mujoco-py."""
    change = "the physics is a later MuJoCo's" + ", and contact forces are left out" * (name == "Ant")
    has_v3 = name in ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d")
    older = {f"{name}-v{version}": change for version in (2, 3)[: 1 + has_v3]}
    add(f"{name}-v4", f"{__name__}.v4:{name}V4", recipe=REGISTRY[f"{name}-v5"].recipe, older=older)


for _id in [each for each, entry in REGISTRY.items() if entry.name.startswith(f"{__name__}.")]:
    _add_v4(_id.removesuffix("-v5"))
