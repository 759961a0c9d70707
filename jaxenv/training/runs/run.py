"""What training leaves behind, in memory or read from a run folder."""

import contextlib
import math
import os
import warnings
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.catalog.resolve import resolve
from jaxenv.core.arguments import checked_count
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.evaluate import Evaluation, evaluate
from jaxenv.training.policy import TrainedPolicy, initial_policy
from jaxenv.training.runs.arrays import Arrays, check_nothing_is_left, from_arrays
from jaxenv.training.runs.history import METRICS, History
from jaxenv.training.runs.models import maker
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec, changed_fields, describe_task
from jaxenv.training.runs.stored_ids import check_stored_id
from jaxenv.wrappers.agents_as_instances import as_single_agents

UNLIMITED_EPISODE_STEPS = 10_000  # Where scoring cuts an episode of an env with no time limit.
_MOST_EVALUATION_ENVS = 1024


class Run:
    """The result of `train` or `load`.

    Attributes:
        policy: The first seed's policy. It takes raw observations.
        policies: A policy for each seed.
        seeds: The seeds.
        config: PPO's settings.
        metrics: The columns of metrics.csv, as arrays of shape [iterations, seeds].
    """

    def __init__(self, spec: RunSpec, arrays: Arrays, envs: VectorEnv | None) -> None:
        self._spec, self._arrays, self._envs = spec, arrays, envs
        self.seeds = tuple(spec.seeds)
        self.config = spec.config
        self.metrics: Mapping[str, np.ndarray] = stored_history(spec, arrays).columns()
        template = jax.eval_shape(
            lambda: initial_policy(jax.random.key(0), spec.observation_space, spec.action_space, spec.config)
        )
        check_nothing_is_left(arrays, {"policy": template})
        self.policies: tuple[TrainedPolicy, ...] = tuple(
            self._restore("policy", template, index) for index in range(spec.num_seeds)
        )
        self.policy = self.policies[0]

    def evaluate(self, num_episodes: int = 100, *, seed: int = 0, max_steps: int | None = None) -> Evaluation:
        """Score each seed's policy, with its most likely actions. The results have shape [seeds, episodes].

        `seed` decides the episodes, and each policy plays its own. An env with no time limit is cut at `max_steps`,
        or else at 10,000 steps.
        """
        num_episodes = checked_count("num_episodes", num_episodes)
        key = jax.random.key(checked_count("seed", seed, minimum=0))
        num_envs = min(num_episodes, self._spec.num_envs if self._spec.bridged else _MOST_EVALUATION_ENVS)

        @jax.jit
        def play(envs: VectorEnv, policy: TrainedPolicy, key: jax.Array) -> Evaluation:
            endless = max_steps is None and envs.max_episode_steps is None
            return evaluate(
                envs, policy, key, num_episodes, max_steps=UNLIMITED_EPISODE_STEPS if endless else max_steps
            )

        def score(index: int) -> Evaluation:
            # On shared episodes the seeds' scores would share their luck, and their spread would understate the error.
            own_key = jax.random.fold_in(key, np.uint32(self.seeds[index]))
            with envs_for(self, index, num_envs) as envs:
                result = raising_host_errors(envs, play)(envs, self.policies[index], own_key)
            jax.block_until_ready(result)  # An error is raised here. Converting a failed result could wait for ever.
            return result

        results: Evaluation = jax.tree.map(lambda *rows: jnp.stack(rows), *map(score, range(len(self.seeds))))
        return results

    def frozen_envs(self, index: int = 0, *, onto: VectorEnv | None = None) -> VectorEnv:
        """The training envs with their wrappers' statistics fixed as `policies[index]` left them.

        `onto` is as for `VectorEnv.frozen`.
        """
        if self._spec.env_id is not None:
            envs = _build(self, self._spec.num_envs)  # They keep no statistics, so the state's form is enough.
            with contextlib.nullcontext() if onto is None else envs:  # Workers that nobody gets are closed.
                return envs.frozen(jax.eval_shape(envs.reset, jax.random.key(0))[0], onto)
        if self._envs is None:
            raise ValueError(
                "This run was trained on envs built in Python, which a run folder does not hold. "
                "Build them again, and call jaxenv.training.load(run_dir, envs)."
            )
        template, _ = jax.eval_shape(self._envs.reset, jax.random.key(0))
        return self._envs.frozen(self._restore("env_state", template, index), onto)

    def _restore(self, name: str, template: PyTree, index: int) -> PyTree:
        stacked = jax.tree.map(lambda x: jax.ShapeDtypeStruct((len(self.seeds), *x.shape), x.dtype), template)
        return jax.tree.map(lambda x: jax.device_put(x[index]), from_arrays(self._arrays, {name: stacked})[name])

    def __repr__(self) -> str:
        return f"Run({self._spec.env_id!r}, seeds={self.seeds}, env_steps={self.metrics['env_steps'][-1, 0]})"


def load(run_dir: str | os.PathLike[str], envs: VectorEnv | None = None) -> Run:
    """Open a run folder at its newest checkpoint.

    The policies need nothing else. To score a run that was trained on your own VectorEnv, pass that again as `envs`.
    """
    folder = RunFolder(run_dir)
    spec, arrays = folder.read_spec(), folder.read_checkpoint()
    if arrays is None:
        raise FileNotFoundError(f"{folder.path} has no checkpoint yet. Resume the run to finish it.")
    if envs is not None:
        check_vector_env(envs)
        if spec.env_id is not None:
            raise ValueError(
                f"This run builds its own envs, from the id {spec.env_id!r}. Leave envs out; "
                "to score it on others, call jaxenv.evaluate(envs, run.policy, key, num_episodes)."
            )
    return Run(spec, arrays, envs)


def stored_history(spec: RunSpec, arrays: Arrays) -> History:
    return History(spec, {name: arrays[f"metrics.{name}"] for name in METRICS})


def envs_for(run: Run, index: int, num_envs: int) -> contextlib.AbstractContextManager[VectorEnv]:
    """Envs to try a policy on: `num_envs` new ones if the run can build them, and otherwise its own, left open."""
    return contextlib.nullcontext(run.frozen_envs(index)) if run._spec.env_id is None else _build(run, num_envs)


def _build(run: Run, num_envs: int) -> VectorEnv:
    spec = run._spec
    assert spec.env_id is not None
    if run._envs is None:  # It was loaded, so the id is the folder's and not the caller's.
        check_stored_id(spec)
    task = resolve(spec.env_id, spec.parameters, spec.bridged, maker(spec.model))
    _warn_of_changes(spec, describe_task(task))
    return as_single_agents(task.build(math.ceil(num_envs / task.num_agents)))


def _warn_of_changes(spec: RunSpec, env_fields: Mapping[str, str]) -> None:
    """Trying a policy on a changed task is a fair experiment, as long as one knows."""
    if changed := "; ".join(changed_fields(spec.env_fields, env_fields)):
        warnings.warn(f"{spec.env_id} has changed since this run, which was trained with {changed}.", stacklevel=2)
