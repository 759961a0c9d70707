"""The built-in envs in Gymnasium's registry, as "jaxenv/<id>". `import jaxenv` loads this, so it leaves JAX alone."""

from typing import Any

import gymnasium

from jaxenv.core.registry import env_ids, make

# Reading these from the envs would load JAX.
_WITH_SEVERAL_AGENTS = ("Paddle-v0", "SimpleSpread-v4")  # Gymnasium has no interface for them.
_TIME_LIMITS = {"Driving-v0": 200, "Taxi-v4": 200}  # For the ids that Gymnasium lacks, in some version.


def register_all() -> None:
    for env_id in env_ids():
        theirs = gymnasium.registry.get(env_id)
        if env_id not in _WITH_SEVERAL_AGENTS and f"jaxenv/{env_id}" not in gymnasium.registry:
            gymnasium.register(
                f"jaxenv/{env_id}",
                entry_point=f"{__name__}:single",
                vector_entry_point=f"{__name__}:vector",
                max_episode_steps=getattr(theirs, "max_episode_steps", _TIME_LIMITS.get(env_id)),
                reward_threshold=getattr(theirs, "reward_threshold", None),
                kwargs={"env_id": env_id},
            )


def single(env_id: str, render_mode: str | None = None, **parameters: Any) -> Any:
    from jaxenv.exports.functions import to_gymnasium

    parameters["max_episode_steps"] = None  # Gymnasium's own wrapper applies the limit.
    return to_gymnasium(make(env_id, **parameters), render_mode=render_mode)


def vector(
    env_id: str,
    num_envs: int,
    autoreset_mode: Any = None,
    render_mode: str | None = None,
    jax_arrays: bool = False,
    **options: Any,
) -> Any:
    from jaxenv.exports.functions import to_gymnasium
    from jaxenv.native.vectorize import make_vec

    if options.get("max_episode_steps") == -1:  # Gymnasium's way to say that there is no limit.
        options["max_episode_steps"] = None
    envs = make_vec(env_id, num_envs, **options)
    return to_gymnasium(envs, autoreset_mode=autoreset_mode, render_mode=render_mode, jax_arrays=jax_arrays)
