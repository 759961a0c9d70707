"""What training leaves behind, in memory or read from a run folder."""

import contextlib
import dataclasses
import functools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.catalog.identify import Identity
from jaxenv.catalog.resolve import resolve
from jaxenv.core.arguments import checked_count, with_metadata
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.struct import with_fields
from jaxenv.core.trees import PyTree, is_known
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.datasets.functions import suitable_num_envs, to_minari
from jaxenv.loops.evaluate import Evaluation, evaluate, report_untrusted
from jaxenv.loops.info import checked_names
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.base import Network
from jaxenv.training.networks.choice import BUILT_IN, build_network, network_name
from jaxenv.training.pixels import seen_as
from jaxenv.training.policy import EPSILON, Agent, check_not_diverged, has_diverged, initial_policy, write_onnx
from jaxenv.training.runs import provenance
from jaxenv.training.runs.arrays import Arrays, check_nothing_is_left, from_arrays
from jaxenv.training.runs.assets import check_same_pictures, maker
from jaxenv.training.runs.best import with_best
from jaxenv.training.runs.history import History
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec, changed_fields, describe_task
from jaxenv.training.runs.stored_ids import check_stored_ids, stored_ids
from jaxenv.training.wrapped import flattening_as_stored, in_actions
from jaxenv.wrappers.agents_as_instances import as_single_agents
from jaxenv.wrappers.statistics import RunningStatistics

UNLIMITED_EPISODE_STEPS = 10_000  # Where scoring cuts an episode of an env with no time limit.
_WHOLE_VECTORS = 16  # XLA can take five times as long to compile a batch that leaves a vector part empty.
_MOST_EVALUATION_ENVS = 1024


class Run:
    """The result of `train` or `load`. It has a policy for each seed and, in a sweep, for each combination.

    Attributes:
        policy: The first policy. It takes observations as the training envs give them.
        policies: All of them, with the seeds of a combination next to each other.
        seeds: Each policy's seed.
        settings: Each policy's values of the settings that a sweep varies, as a dict.
        config: PPO's settings.
        metrics: The columns of metrics.csv, as arrays of shape [iterations, policies].
    """

    def __init__(
        self, spec: RunSpec, arrays: Arrays, envs: VectorEnv | None, network: Network, named_id: str | None = None
    ) -> None:
        self._spec, self._arrays, self._envs = spec, arrays, envs
        self._network, self._named_id = network, named_id
        self.seeds, self.settings, self.config = spec.seeds, spec.settings, spec.config
        self.metrics: Mapping[str, np.ndarray] = History(spec, arrays).columns()
        template = _policy_template(self._network, spec.observation_space, spec.action_space, spec.config)
        check_nothing_is_left(arrays, {"policy": template})
        policies, returns = (
            self._stacked("policy", template),
            self._stacked("return_statistics", jax.eval_shape(lambda: RunningStatistics.empty(()))),
        )
        if spec.config.normalize_rewards:
            policies = with_fields(policies, {"_reward_unit": np.sqrt(returns.variance + EPSILON)})
        self.policies: tuple[Any, ...] = tuple(_row(policies, index) for index in range(len(self.seeds)))
        self.policy = self.policies[0]

    @functools.cached_property
    def best(self) -> "Run":
        """The same run with each policy as it was at its best evaluation, if it was trained with `eval_every`."""
        if (arrays := with_best(self._arrays)) is None:
            raise ValueError("This run has had no evaluation, so it has no best policy. Train with eval_every.")
        return Run(self._spec, arrays, self._envs, self._network, self._named_id)

    def evaluate(
        self,
        num_episodes: int = 100,
        *,
        seed: int = 0,
        max_steps: int | None = None,
        info_keys: Sequence[str] | None = None,
        sum_info: Sequence[str] | None = None,
    ) -> Evaluation:
        """Score each policy, with its most likely actions. The results have shape [policies, episodes].

        `seed` decides the episodes, and each seed's policy plays its own. An env with no time limit is cut at
        `max_steps`, or else at 10,000 steps. `info_keys` and `sum_info` are as for `jaxenv.evaluate`, and default to
        the run's. The lengths and `max_steps` count the policy's actions, as the run's metrics do, also under
        `ActionRepeat`. A policy that diverged in a sweep is not played, and its returns are NaN.
        """
        num_episodes = checked_count("num_episodes", num_episodes)
        key = jax.random.key(checked_count("seed", seed, minimum=0))
        repeat = self._spec.action_repeat
        max_steps = None if max_steps is None else checked_count("max_steps", max_steps) * repeat
        names = checked_names("info_keys", self._spec.experiment.info_keys if info_keys is None else info_keys)
        summed = checked_names("sum_info", self._spec.experiment.sum_info if sum_info is None else sum_info)
        num_envs = min(num_episodes, self._spec.num_envs if self._spec.bridged else _MOST_EVALUATION_ENVS)
        if not self._spec.bridged and num_envs > _WHOLE_VECTORS:  # The spare instances play no episode.
            num_envs += -num_envs % _WHOLE_VECTORS

        def score(index: int) -> Evaluation:
            if has_diverged(self.policies[index]):
                unknown = jnp.full(num_episodes, jnp.nan, float)
                lengths = jnp.zeros(num_episodes, jnp.int32)
                info, info_sum = dict.fromkeys(names, unknown), dict.fromkeys(summed, unknown)
                return Evaluation(returns=unknown, lengths=lengths, info=info, info_sum=info_sum)
            # On shared episodes the seeds' scores would share their luck, and their spread would understate the error.
            own_key = jax.random.fold_in(key, np.uint32(self.seeds[index]))
            with envs_for(self, index, num_envs, list(dict.fromkeys(names + summed))) as envs:
                play = raising_host_errors(envs, _play)
                result: Evaluation = play(envs, self.policies[index], own_key, num_episodes, max_steps, names, summed)
            jax.block_until_ready(result)  # An error is raised here. Converting a failed result could wait for ever.
            return result

        if is_known(scores := list(map(score, range(len(self.seeds))))):
            report_untrusted(*scores, needs_all=not self._spec.experiment.sweep)
        results: Evaluation = jax.tree.map(lambda *rows: jnp.stack(rows), *scores)
        return dataclasses.replace(results, lengths=in_actions(results.lengths, repeat))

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
        return self._envs.frozen(_row(self._stacked("env_state", template), index), onto)

    def to_onnx(
        self,
        path: str | os.PathLike[str],
        *,
        index: int = 0,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Like `policies[index].to_onnx`. The file's metadata also says what the task is, and how the policy saw it."""
        policy, (of_task, description) = self._chosen_policy(index), provenance.of_task(self._spec)
        about = provenance.of_policy(self._spec, self._arrays, index) | of_task
        write_onnx(policy, path, with_metadata(about, metadata or {}), overwrite, description)
        provenance.warn_of_wrappers(self._spec)

    def to_minari(self, dataset_id: str, *, index: int = 0, sample: bool = False, seed: int = 0, **options: Any) -> Any:
        """Write episodes of `policies[index]` as a Minari dataset, and return that.

        The policy takes its most likely actions, or with `sample` draws them as in training. `seed` decides the
        episodes. The options are those of `jaxenv.to_minari`, and either `num_episodes` or `num_steps` is needed.
        """
        spec, policy = self._spec, self._chosen_policy(index)
        key = jax.random.key(checked_count("seed", seed, minimum=0))
        about = {"policy": {**provenance.of_policy(spec, self._arrays, index), "sample": bool(sample)}}
        options["metadata"] = {"algorithm_name": "PPO", **with_metadata(about, options.get("metadata") or {})}
        if options.get("env_spec") is None and spec.env_id is not None:
            options["env_spec"] = Identity(spec.env_id, spec.parameters)
        if options.get("max_steps") is not None:  # It counts actions, as in evaluate.
            options["max_steps"] = checked_count("max_steps", options["max_steps"]) * spec.action_repeat
        space = None if spec.bridged else spec.observation_space
        num_envs = suitable_num_envs(space, options.get("num_episodes"), options.get("num_steps"))
        with envs_for(self, index, num_envs, checked_names("info_keys", options.get("info_keys", ()))) as envs:
            options.setdefault("carry", policy.initial_carry(envs.num_envs))
            return to_minari(envs, policy.sample if sample else policy, key, dataset_id, **options)

    def _chosen_policy(self, index: int) -> Any:
        if checked_count("index", index, minimum=0) >= (count := len(self.policies)):
            raise ValueError(f"index must be less than {count}, the number of this run's policies, but is {index}.")
        check_not_diverged(self.policies[index])
        return self.policies[index]

    def _stacked(self, name: str, template: PyTree) -> PyTree:
        stacked = jax.tree.map(lambda x: jax.ShapeDtypeStruct((len(self.seeds), *x.shape), x.dtype), template)
        return from_arrays(self._arrays, {name: stacked})[name]

    def __repr__(self) -> str:
        return f"Run({self._spec.env_id!r}, seeds={self.seeds}, env_steps={self.metrics['env_steps'][-1, 0]})"


def load(run_dir: str | os.PathLike[str], envs: str | VectorEnv | None = None, *, network: Any = None) -> Run:
    """Open a run folder at its newest checkpoint.

    A folder holds no code. If the run has your own network, pass that again as `network`. To score a run that was
    trained on your own VectorEnv, pass that again as `envs`. Nor is a module imported on a folder's word: to score a
    run on an id such as "my_env:Maze", pass that id as `envs`, or import the module first.
    """
    spec, arrays = RunFolder(run_dir).read()
    if isinstance(envs, str):
        if envs not in stored_ids(spec):
            raise ValueError(
                f"This run is on {spec.env_id or 'envs that were built in Python'}, not on {envs}. To score it on "
                "others, call jaxenv.evaluate(envs, run.policy, key, num_episodes)."
            )
        return Run(spec, arrays, None, network_of(spec, network), named_id=envs)
    if envs is not None:
        check_vector_env(envs)
        if spec.env_id is not None:
            raise ValueError(
                f"This run builds its own envs, from the id {spec.env_id!r}. Leave envs out; "
                "to score it on others, call jaxenv.evaluate(envs, run.policy, key, num_episodes)."
            )
        envs = flattening_as_stored(envs, spec.env_fields)
    return Run(spec, arrays, envs, network_of(spec, network))


def network_of(spec: RunSpec, given: Any) -> Network:
    """The run's network. `given` is the caller's argument, which only a built-in one can do without."""
    if given is None and spec.network not in BUILT_IN:
        raise ValueError(
            f"This run has a network of your own, {spec.network}, and a run folder holds no code. Pass it again, as "
            "network= or with --network module:name."
        )
    if given is not None and (name := network_name(given, spec.observation_space)) != spec.network:
        raise ValueError(f"This run's network is {spec.network}, not {name}. Pass the one that it was trained with.")
    network = spec.network if given is None else given
    spaces = spec.observation_space, spec.action_space
    return build_network(network, *spaces, spec.config, spec.standardizes_pictures, spec.privileged_critic)


@functools.lru_cache(maxsize=1)  # A run is made for each evaluation during training.
def _policy_template(network: Network, observation_space: Space, action_space: ArraySpace, config: PPOConfig) -> Agent:
    template: Agent = jax.eval_shape(
        lambda: initial_policy(jax.random.key(0), network, observation_space, action_space, config)
    )
    return template


def _row(stacked: PyTree, index: int) -> PyTree:
    return jax.device_put(jax.tree.map(lambda x: x[index], stacked))


@jax.jit(static_argnums=(3, 4, 5, 6))
def _play(
    envs: VectorEnv,
    policy: Any,
    key: jax.Array,
    num_episodes: int,
    max_steps: int | None,
    info_keys: tuple[str, ...],
    sum_info: tuple[str, ...],
) -> Evaluation:
    if max_steps is None and envs.max_episode_steps is None:
        max_steps = UNLIMITED_EPISODE_STEPS
    carry = policy.initial_carry(envs.num_envs)
    return evaluate(
        envs, policy, key, num_episodes, max_steps=max_steps, carry=carry, info_keys=info_keys, sum_info=sum_info
    )


def envs_for(
    run: Run, index: int, num_envs: int, info_keys: Sequence[str] = ()
) -> contextlib.AbstractContextManager[VectorEnv]:
    """Envs to try a policy on: `num_envs` new ones if the run can build them, and otherwise its own, left open."""
    if run._spec.env_id is None:
        check_same_pictures(envs := run.frozen_envs(index), run._spec.env_fields)
        return contextlib.nullcontext(envs)
    return _build(run, num_envs, info_keys)


def _build(run: Run, num_envs: int, info_keys: Sequence[str] = ()) -> VectorEnv:
    spec = run._spec
    assert spec.env_id is not None
    check_stored_ids(spec, run._named_id)
    task = resolve(spec.env_id, spec.parameters, spec.bridged, maker(spec.asset))
    _warn_of_changes(spec, describe_task(task))
    envs = task.build(math.ceil(num_envs / task.num_agents), info_keys=info_keys)
    return seen_as(spec.pixels, as_single_agents(envs))


def _warn_of_changes(spec: RunSpec, env_fields: Mapping[str, str]) -> None:
    """A changed task is not refused, since trying a policy on it is a fair experiment."""
    if changed := "; ".join(changed_fields(spec.env_fields, env_fields)):
        warnings.warn(f"{spec.env_id} has changed since this run, which was trained with {changed}.", stacklevel=2)
