"""Scoring a run's policies in Gymnasium itself."""

import inspect
import re
import warnings
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxenv.bridges.sources import check_gym_has
from jaxenv.core.arguments import checked_count
from jaxenv.core.registry import REGISTRY, find, is_from_another_package, make
from jaxenv.core.spaces.conversion import from_gymnasium
from jaxenv.core.stored import families, family_of_id
from jaxenv.loops.evaluate import Evaluation
from jaxenv.loops.policy import Actor
from jaxenv.training.pixels import PixelConfig
from jaxenv.training.policy import has_diverged
from jaxenv.training.real_ale import PreprocessedGame
from jaxenv.training.real_pixels import SeenInPixels, rendering_keywords
from jaxenv.training.runs import assets
from jaxenv.training.runs.run import UNLIMITED_EPISODE_STEPS, Run
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.runs.stored_ids import check_stored_ids

_MOST_ENVS_AT_ONCE = 100
_CHANGES_THE_PICTURE = re.compile(r"(camera|cam|light|visual)_|.*_rgba")  # Of a MuJoCo task's parameters.


def evaluate_in_gymnasium(
    run: Run, num_episodes: int = 100, *, seed: int = 0, max_steps: int | None = None
) -> Evaluation:
    """Like `Run.evaluate`, on the Gymnasium env with the run's id and parameters. It keeps nothing of `info`.

    For a port of your own, give `gymnasium.register` and `jaxenv.register` the same id. A run on "module:Id" is
    scored in the env that Gymnasium has as "Id" once that module is imported. If the two differ in their actions, their
    time limits or the default of a keyword, there is a warning.
    """
    if not isinstance(run, Run):
        raise TypeError(f"Expected a Run, as train and load give, but got {type(run).__name__}.")
    if run._spec.bridged:  # It is on Gymnasium already.
        return run.evaluate(num_episodes, seed=seed, max_steps=max_steps)
    num_episodes, seed = checked_count("num_episodes", num_episodes), checked_count("seed", seed, minimum=0)
    check_stored_ids(run._spec, run._named_id)
    _check_same_task(run._spec)
    if run._spec.pixels:  # Drawing takes nearly all the time, and each env would need a context of OpenGL.
        envs = [_make_for_pixels(run._spec, run._spec.pixels, max_steps)]
    else:
        envs = [_make(run._spec, max_steps) for _ in range(min(num_episodes, _MOST_ENVS_AT_ONCE))]
    _warn_if_a_port_differs(run._spec, envs[0])

    def score(policy: Any, training_seed: int) -> np.ndarray:
        if has_diverged(policy):
            return np.stack([np.full(num_episodes, np.nan), np.zeros(num_episodes)])
        seeds = np.random.SeedSequence([seed, training_seed]).generate_state(num_episodes)
        return np.hstack([_play(envs, policy, seeds[i : i + len(envs)]) for i in range(0, num_episodes, len(envs))])

    returns, lengths = np.stack(list(map(score, run.policies, run.seeds)), axis=1)
    for env in envs:
        env.close()
    return Evaluation(returns=returns, lengths=lengths.astype(np.int32))


def _check_same_task(spec: RunSpec) -> None:
    name = spec.env_id or "an env built in Python"
    if name in REGISTRY and is_from_another_package(name):  # This imports that package.
        check_gym_has(name, also_known=())
    if spec.env_id is None or _original_id(spec.env_id) not in gymnasium.registry:
        raise ValueError(
            f"This run is on {name}, which Gymnasium {gymnasium.__version__} does not have. If it is a port of your "
            "own, register it under the original's id, in a module that imports the original, and train on module:Id."
        )
    if spec.asset and not assets.is_same(spec.asset, _asset_in_files(spec, spec.asset)):
        family = spec.asset.family
        raise ValueError(
            f"Gymnasium needs the {family.noun} as a file, and the run's {family.keyword} does not hold the one that "
            "it was trained on. Put that file back, or score the run in jaxenv, which uses the run's own copy."
        )


def _original_id(env_id: str) -> str:
    """The id that the module of a "module:Id" registers. Any other id stands for itself."""
    module, _, name = env_id.rpartition(":")
    entry = find(env_id) if module else None
    return name if entry is not None and entry is REGISTRY.get(name) else env_id


def _is_port(env_id: str) -> bool:
    entry = REGISTRY.get(_original_id(env_id))
    return entry is not None and not entry.name.startswith("jaxenv.")


def _warn_if_a_port_differs(spec: RunSpec, original: gymnasium.Env[Any, Any]) -> None:
    """Only the id says that a user's port is the same task."""
    assert spec.env_id is not None
    if not _is_port(spec.env_id):
        return
    port, listed = make(spec.env_id, **spec.parameters), gymnasium.spec(_original_id(spec.env_id))
    keywords = {name: x.default for name, x in inspect.signature(type(original.unwrapped)).parameters.items()}
    keywords |= {"max_episode_steps": listed.max_episode_steps, **listed.kwargs}
    theirs: dict[str, Any] = {name: x for name, x in keywords.items() if isinstance(x, int | float | str)}
    theirs["action_space"] = from_gymnasium(original.action_space)
    pairs = {name: (getattr(port, name, x), x) for name, x in theirs.items() if name not in spec.parameters}
    if differences := [f"{name} is {a} here and {b} there" for name, (a, b) in pairs.items() if np.any(a != b)]:
        warnings.warn(f"Gymnasium's {listed.id} is another task than its port: {'; '.join(differences)}.", stacklevel=3)


def _asset_in_files(spec: RunSpec, stored: assets.Asset) -> assets.Asset | None:
    """The one that the run's parameters give now. A policy that sees no pictures needs no `visual_file`."""
    assert spec.env_id is not None
    if spec.pixels or "visual_file" not in spec.parameters:
        return assets.asset_of(make(spec.env_id, **spec.parameters), spec.pixels is not None)
    env: Any = make(spec.env_id, **{**spec.parameters, "visual_file": None})
    return stored._replace(content=env._source._replace(visuals=None))


def _make_for_pixels(spec: RunSpec, pixels: PixelConfig, max_steps: int | None) -> gymnasium.Env[Any, Any]:
    assert spec.env_id is not None
    ours: Any = assets.maker(spec.asset)(spec.env_id, **spec.parameters)
    if not hasattr(ours, "render_camera"):
        raise ValueError(
            f"Gymnasium draws {spec.env_id} in another way, so a policy from its pixels would be lost there. Only a "
            "MuJoCo task has its original's picture. Score the run in jaxenv instead."
        )
    if changes := [name for name, x in spec.parameters.items() if _CHANGES_THE_PICTURE.match(name) and x is not None]:
        raise ValueError(f"Gymnasium cannot draw the picture of this run's {changes[0]}. Score it in jaxenv instead.")
    limit = max_steps if max_steps is None else checked_count("max_steps", max_steps) * spec.action_repeat
    keywords = rendering_keywords(spec.env_id, pixels, ours._camera_id(pixels.camera))
    return SeenInPixels(_make(spec, limit, **keywords), pixels)


def _make(spec: RunSpec, max_steps: int | None, **rendering: Any) -> gymnasium.Env[Any, Any]:
    assert spec.env_id is not None
    family = family_of_id(spec.env_id)
    only_ours = {"render_size", *(families()[family].own_keywords if family else ())}
    parameters = {name: value for name, value in spec.parameters.items() if name not in only_ours}
    own_limit = parameters.pop("max_episode_steps", _usual_limit(spec))
    limits = [own_limit, None if max_steps is None else checked_count("max_steps", max_steps)]
    limit = min(filter(None, limits), default=UNLIMITED_EPISODE_STEPS)
    if not _is_port(spec.env_id) and parameters.pop("preprocess", None):
        return gymnasium.wrappers.TimeLimit(PreprocessedGame(make(spec.env_id, preprocess=True, **parameters)), limit)
    try:
        return gymnasium.make(_original_id(spec.env_id), max_episode_steps=limit, **parameters, **rendering)
    except TypeError as error:
        raise ValueError(
            f"Gymnasium's {spec.env_id} does not take the run's parameters {parameters}, so it has no such task. "
            "Score the run in jaxenv instead."
        ) from error


def _usual_limit(spec: RunSpec) -> int | None:
    """ALE counts frames, and tells Gymnasium of no limit."""
    assert spec.env_id is not None
    is_game = "max_num_frames_per_episode" in (original := gymnasium.spec(_original_id(spec.env_id))).kwargs
    return make(spec.env_id, **spec.parameters).max_episode_steps if is_game else original.max_episode_steps


def _play(envs: list[gymnasium.Env[Any, Any]], policy: Any, seeds: np.ndarray) -> np.ndarray:
    """One episode for each seed, side by side so that the policy sees a batch. Returns [returns, lengths]."""
    observations = [env.reset(seed=int(seed))[0] for env, seed in zip(envs, seeds, strict=False)]
    totals, running, key = np.zeros((2, len(seeds))), set(range(len(seeds))), jax.random.key(0)
    actor = Actor(policy, carry := policy.initial_carry(len(seeds)))
    while running:
        carry, chosen, _ = actor.act(key, carry, jax.tree.map(lambda *rows: np.stack(rows), *observations))
        actions = np.array(chosen)
        for i in sorted(running):
            observations[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            totals[:, i] += (float(reward), 1)
            if terminated or truncated:
                running.remove(i)
    return totals
