"""From `train`'s arguments to the envs and the description of a run."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import jax

from jaxenv.bridges.bridged import bridge_under
from jaxenv.catalog.resolve import Task, needs_bridge, resolve
from jaxenv.core.arguments import checked_count
from jaxenv.core.env import most_devices
from jaxenv.core.vector import VectorEnv, check_single_agent, check_vector_env
from jaxenv.runtime.devices import Devices, largest_divisor
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.choice import has_memory, network_name
from jaxenv.training.networks.distributions import check_explorable, checked_action_space
from jaxenv.training.networks.masks import check_mask
from jaxenv.training.networks.pictures import pictures_in
from jaxenv.training.ppo.learners import owns_its_envs
from jaxenv.training.runs import models
from jaxenv.training.runs.experiment import Experiment
from jaxenv.training.runs.spec import RunSpec, describe, describe_task
from jaxenv.training.runs.stored_ids import check_stored_ids
from jaxenv.training.tuned import recipe_for
from jaxenv.training.wrapped import action_repeat, check_mask_arrives, flattening_as_stored
from jaxenv.wrappers.agents_as_instances import as_single_agents

_FEWEST_ENVS_A_DEVICE = 8  # With fewer, a device spends its time waiting for the others.
_PLAIN = Experiment()


def prepare(
    envs: str | VectorEnv,
    config: PPOConfig | None,
    *,
    num_envs: int | None,
    parameters: Mapping[str, Any] | None,
    seed: int | None,
    num_seeds: int | None,
    earlier: RunSpec | None,
    cleanup: contextlib.ExitStack,
    network: Any = None,
    experiment: Experiment = _PLAIN,
) -> tuple[VectorEnv, RunSpec]:
    """`earlier` is the run to resume, which supplies what the arguments leave out. `cleanup` closes what is built."""
    if config is not None and not isinstance(config, PPOConfig):
        raise TypeError(f"config must be a PPOConfig, such as PPOConfig(total_steps=100_000), but got {config!r}.")
    env_id = envs if isinstance(envs, str) else None
    bridged = env_id is not None and _is_bridged(env_id, earlier)
    if earlier is not None:
        config = config or earlier.config
        seed = earlier.seed if seed is None else seed
        num_seeds = earlier.num_seeds if num_seeds is None else num_seeds
        network = earlier.network if network is None else network
    if bridged or bridge_under(envs):
        _check_fits_a_bridge(env_id, num_seeds, experiment)
    if isinstance(envs, str):
        config = config or recipe_for(envs, bridged).config_for(has_accelerator() and not bridged)
        keeps_model = earlier and earlier.env_id == envs and models.KEYWORD not in (parameters or {})
        parameters = _parameters(envs, bridged, parameters, earlier)
        task = _repeatable_task(envs, parameters, bridged, earlier.model if earlier and keeps_model else None)
        size = _size_and_devices(task, num_envs, config, earlier, has_memory(network))
        built = cleanup.enter_context(task.build(*size, info_keys=experiment.info_keys))
        envs, env_fields = as_single_agents(built), describe_task(task)
    else:
        check_vector_env(envs, "train's first argument, if not an env id,")
        if num_envs is not None or parameters is not None:
            raise ValueError("num_envs and parameters go with an env id. For a VectorEnv, set them where you build it.")
        envs = flattening_as_stored(envs, earlier.env_fields) if earlier else envs
        env_fields = describe(envs, "envs") | ({"envs.name": repr(envs.metadata.name)} if bridge_under(envs) else {})
    check_single_agent(envs, "PPO")
    config = config or PPOConfig()
    name = network if earlier and network is earlier.network else network_name(network, envs.observation_space)
    spec = RunSpec(
        env_id=env_id,
        parameters={name: x for name, x in (parameters or {}).items() if not isinstance(x, models.Model)},
        bridged=bridged,
        env_fields=env_fields,
        num_envs=envs.num_envs * (jax.process_count() if owns_its_envs(envs) else 1),
        num_devices=jax.process_count() if owns_its_envs(envs) or envs.mesh is None else envs.mesh.size,
        seed=0 if seed is None else seed,
        num_seeds=1 if num_seeds is None else num_seeds,
        config=config,
        observation_space=envs.observation_space,
        action_space=checked_action_space(envs.action_space),
        model=models.own_model(envs),
        network=name,
        experiment=experiment,
        action_repeat=earlier.action_repeat if earlier else action_repeat(envs),
        standardizes_pictures=earlier.standardizes_pictures if earlier else _standardizes_pictures(envs, name, config),
    )
    _check_minibatches(spec, has_memory(network))
    if earlier is None:  # A stored run goes on as it began.
        check_explorable(spec.action_space)
        check_mask(spec.observation_space, spec.action_space)
        check_mask_arrives(envs)
    return envs, spec


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def _standardizes_pictures(envs: VectorEnv, network: str, config: PPOConfig) -> bool:
    return config.normalize_observations and network in ("cnn", "gru") and bool(pictures_in(envs.observation_space))


def _check_fits_a_bridge(env_id: str | None, num_seeds: int | None, experiment: Experiment) -> None:
    if num_seeds not in (None, 1) or len(experiment.combinations) > 1:
        raise ValueError(
            "A bridged env trains one seed at a time, with one set of settings, since it cannot be vmapped. "
            "Start a run for each, and use `jaxenv compare`."
        )
    if env_id is None and experiment.eval_every is not None:
        raise ValueError(
            "Evaluating on these bridged envs would end their training episodes. Pass their id in place of them, or "
            "score progress.run.policy on other envs in a callback."
        )


def _is_bridged(env_id: str, earlier: RunSpec | None) -> bool:
    return earlier.bridged if earlier and earlier.env_id == env_id else needs_bridge(env_id)


def _parameters(env_id: str, bridged: bool, given: Mapping[str, Any] | None, earlier: RunSpec | None) -> dict[str, Any]:
    if earlier is not None and earlier.env_id == env_id and given is None:
        check_stored_ids(earlier, named=env_id)
        return earlier.parameters
    limit = recipe_for(env_id, bridged).max_episode_steps
    return {**({} if limit is None else {"max_episode_steps": limit}), **(given or {})}


def _repeatable_task(env_id: str, parameters: Mapping[str, Any], bridged: bool, model: models.Model | None) -> Task:
    task, again = (resolve(env_id, parameters, bridged, models.maker(model)) for _ in range(2))
    if task.env != again.env:
        raise ValueError(
            f"{env_id} comes out differently each time it is made, so the policy could not be scored on the task "
            "that it learned. Fix what is random through its parameters, or pass a VectorEnv."
        )
    return task


def _size_and_devices(
    task: Task, num_envs: int | None, config: PPOConfig, earlier: RunSpec | None, has_memory: bool
) -> tuple[int, Devices]:
    """Bridged envs are built in each process, so their size is that of its share."""
    of_each_process = [jax.local_devices(i) for i in range(jax.process_count())]
    available = 1 if task.env is None else most_devices(task.env, min(map(len, of_each_process)))
    if earlier is not None:
        num_envs = earlier.num_envs // task.num_agents if num_envs is None else num_envs
        available = min(available, math.ceil(earlier.num_devices / jax.process_count()))
    unit = config.num_minibatches if has_memory else 1  # A minibatch then holds whole instances.
    num_envs = _tuned_count(task, config, available, unit) if num_envs is None else num_envs
    if task.env is None:
        return _share_of_a_process(num_envs), None
    count = _device_count(_share_of_a_process(num_envs), config, available, unit)
    devices = [device for own in of_each_process for device in own[:count]]
    return num_envs, devices if len(devices) > 1 else None


def _tuned_count(task: Task, config: PPOConfig, devices_a_process: int, unit: int) -> int:
    """Rounded up to give each device a multiple of `unit`."""
    recipe, num_processes = recipe_for(task.env_id, task.env is None), jax.process_count()
    count = recipe.num_envs_for(config, has_accelerator() and task.env is not None)
    used = max(1, min(devices_a_process, count // num_processes // _FEWEST_ENVS_A_DEVICE))
    return count + -count % (used * num_processes * unit)


def _share_of_a_process(num_envs: int) -> int:
    share, rest = divmod(checked_count("num_envs", num_envs), jax.process_count())
    if rest:
        raise ValueError(f"{num_envs} instances do not divide over {jax.process_count()} processes. Change either.")
    return share


def _device_count(num_envs: int, config: PPOConfig, available: int, unit: int) -> int:
    """The most devices over which both the instances and the minibatches divide."""
    divides_both = math.gcd(max(num_envs // unit, 1), num_envs * config.num_steps // config.num_minibatches)
    return largest_divisor(divides_both, min(available, num_envs // _FEWEST_ENVS_A_DEVICE))


def _check_minibatches(spec: RunSpec, has_memory: bool) -> None:
    if has_memory and (instances := spec.num_envs // spec.num_devices) % spec.config.num_minibatches:
        raise ValueError(
            f"A network with a memory learns from each instance's whole sequence, and a device's {instances} instances "
            f"do not divide into num_minibatches={spec.config.num_minibatches}. Change num_envs or num_minibatches."
        )
    rows = spec.steps_per_iteration // spec.num_devices
    if rows % spec.config.num_minibatches:
        raise ValueError(
            f"Each device collects {rows} transitions an iteration, which do not divide into "
            f"num_minibatches={spec.config.num_minibatches}. Make num_steps a multiple of num_minibatches."
        )
