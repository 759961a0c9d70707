"""The built-in envs in Gymnasium's registry, as "jaxenv/<id>". `import jaxenv` loads this, so it leaves JAX alone."""

from typing import Any

import gymnasium

from jaxenv.core.registry import env_ids, make


def register_all() -> None:
    for env_id in env_ids():
        theirs = gymnasium.registry.get(env_id)
        if f"jaxenv/{env_id}" not in gymnasium.registry:
            gymnasium.register(
                f"jaxenv/{env_id}",
                entry_point=f"{__name__}:single",
                vector_entry_point=f"{__name__}:vector",
                max_episode_steps=getattr(theirs, "max_episode_steps", None),
                reward_threshold=getattr(theirs, "reward_threshold", None),
                kwargs={"env_id": env_id},
            )


def single(env_id: str, render_mode: str | None = None, **parameters: Any) -> Any:
    from jaxenv.exports.functions import to_gymnasium

    if gymnasium.spec(f"jaxenv/{env_id}").max_episode_steps is not None:  # Then Gymnasium's own wrapper applies it.
        parameters["max_episode_steps"] = None
    return to_gymnasium(make(env_id, **parameters), render_mode=render_mode)


def vector(
    env_id: str,
    num_envs: int,
    autoreset_mode: Any = None,
    render_mode: str | None = None,
    jax_arrays: bool = False,
    **options: Any,
) -> Any:
    from jaxenv.core.vectorize import make_vec
    from jaxenv.exports.functions import to_gymnasium

    envs = make_vec(env_id, num_envs, **options)
    return to_gymnasium(envs, autoreset_mode=autoreset_mode, render_mode=render_mode, jax_arrays=jax_arrays)
