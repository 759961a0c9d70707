"""The tasks that Gymnasium runs on MuJoCo, under its ids."""

from jaxenv.core.registry import ORIGINAL_ATTRIBUTES, add

ORIGINAL_ATTRIBUTES.update({"data", "model"})

_PPO = dict(total_steps=6_000_000, num_steps=32, learning_rate=1e-3, entropy_coef=0.0, initial_std=0.6)
_ADAPTIVE = dict(_PPO, normalize_values=True, desired_kl=0.02)
_ONLY_NAMES = "only names in info differ"
_NO_LAST_BONUS = "the step that ends an episode gets no reward for being healthy"

add(
    "HalfCheetah-v5",
    f"{__name__}.half_cheetah:HalfCheetah",
    recipe=dict(_ADAPTIVE, num_envs=256, total_steps=12_000_000, gamma=0.98, gae_lambda=0.9, entropy_coef=0.005),
    older={"HalfCheetah-v4": _ONLY_NAMES},
)
add(
    "Hopper-v5",
    f"{__name__}.hopper:Hopper",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=64, total_steps=12_000_000, gamma=0.997, entropy_coef=0.003),
    older={"Hopper-v4": _NO_LAST_BONUS},
)
add(
    "InvertedDoublePendulum-v5",
    f"{__name__}.inverted_double_pendulum:InvertedDoublePendulum",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=64, desired_kl=0.01, entropy_coef=0.01, initial_std=0.4),
    older={"InvertedDoublePendulum-v4": f"two constant observations are gone, and {_NO_LAST_BONUS}"},
)
add(
    "InvertedPendulum-v5",
    f"{__name__}.inverted_pendulum:InvertedPendulum",
    recipe=dict(_PPO, total_steps=500_000, num_steps=64, initial_std=0.3),
    older={"InvertedPendulum-v4": _NO_LAST_BONUS},
)
add(
    "Reacher-v5",
    f"{__name__}.reacher:Reacher",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=50, total_steps=5_000_000, gamma=0.97, initial_std=0.3),
    older={"Reacher-v4": "a constant observation is gone, and the reward is computed after the step"},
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
    older={"Swimmer-v4": _ONLY_NAMES},
)
add(
    "Walker2d-v5",
    f"{__name__}.walker2d:Walker2d",
    recipe=dict(_ADAPTIVE, num_envs=128, num_steps=64, total_steps=12_000_000),
    older={"Walker2d-v4": f"both feet have the same friction, and {_NO_LAST_BONUS}"},
)

_SPATIAL_PPO = dict(_PPO, num_envs=256, learning_rate=5e-4, initial_std=0.3)
_NO_CONTACT_COST = f"contact forces are observed and cost reward, and {_NO_LAST_BONUS}"

add(
    "Ant-v5",
    f"{__name__}.ant:Ant",
    recipe=dict(_ADAPTIVE, num_envs=256, initial_std=0.3),
    older={"Ant-v4": _NO_CONTACT_COST},
)
add(
    "Humanoid-v5",
    f"{__name__}.humanoid:Humanoid",
    recipe=dict(_ADAPTIVE, num_envs=256, total_steps=7_000_000, initial_std=0.4),
    older={"Humanoid-v4": f"constant observations are gone, contact forces cost reward, and {_NO_LAST_BONUS}"},
)
add(
    "HumanoidStandup-v5",
    f"{__name__}.humanoid:HumanoidStandup",
    recipe=dict(_SPATIAL_PPO, total_steps=5_000_000, initial_std=0.2),
    older={"HumanoidStandup-v4": "constant observations are gone"},
)
add(
    "Pusher-v5",
    f"{__name__}.pusher:Pusher",
    recipe=dict(_SPATIAL_PPO, total_steps=5_000_000, gamma=0.97, learning_rate=1e-3, initial_std=0.5),
    older={"Pusher-v4": "the object is heavier, and the reward is computed after the step"},
)
