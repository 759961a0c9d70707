"""From `train`'s arguments to the envs and the description of a run."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax

from jaxenv.bridges.bridged import bridge_under
from jaxenv.catalog.resolve import Task, resolve
from jaxenv.core.arguments import checked_count
from jaxenv.core.registry import earlier_defaults
from jaxenv.core.spaces.pictures import pictures_in
from jaxenv.core.vector import VectorEnv, check_single_agent, check_vector_env
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.choice import BUILT_IN, has_memory, network_name
from jaxenv.training.networks.distributions import check_explorable, checked_action_space
from jaxenv.training.networks.masks import check_mask
from jaxenv.training.networks.privileged import has_privileged_state
from jaxenv.training.pixels import PixelConfig, check_has_pixels, chosen_pixels, seen_as, with_pixel_recipe
from jaxenv.training.ppo.learners import owns_its_envs
from jaxenv.training.runs import assets
from jaxenv.training.runs.experiment import Experiment
from jaxenv.training.runs.spec import RunSpec, describe, describe_task
from jaxenv.training.runs.stored_ids import check_stored_ids
from jaxenv.training.sizes import check_minibatches, size_and_devices, sized_for_this_hardware
from jaxenv.training.tuned import is_built_in, recipe_for, with_tuned_parameters
from jaxenv.training.wrapped import (
    check_mask_arrives,
    check_privileged_state_arrives,
    flattening_as_stored,
    observes_pictures,
)
from jaxenv.wrappers.agents_as_instances import as_single_agents
from jaxenv.wrappers.layers import action_repeat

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
    pixels: bool | PixelConfig | None = None,
) -> tuple[VectorEnv, RunSpec]:
    """`earlier` is the run to resume, which supplies what the arguments leave out. `cleanup` closes what is built."""
    if config is not None and not isinstance(config, PPOConfig):
        raise TypeError(f"config must be a PPOConfig, such as PPOConfig(total_steps=100_000), but got {config!r}.")
    if earlier is not None:
        config = config or earlier.config
        seed = earlier.seed if seed is None else seed
        num_seeds = earlier.num_seeds if num_seeds is None else num_seeds
        network = earlier.network if network is None else network
    num_seeds = checked_count("num_seeds", 1 if num_seeds is None else num_seeds)
    if isinstance(envs, str):
        task = _resolve(envs, parameters, earlier)
        if view := chosen_pixels(pixels, envs, earlier.pixels if earlier else None, network):
            check_has_pixels(task := with_pixel_recipe(task))
        _check_task(task, num_seeds, experiment)
        if config is None and num_envs is None and network is None and not experiment.sweep and is_built_in(task):
            config, size = sized_for_this_hardware(task, num_seeds)
        else:
            config = config or recipe_for(task).config
            size = size_and_devices(task, num_envs, config, earlier, has_memory(network))
        network = task.recipe.get("network") if network is None else network
        info_keys = list(dict.fromkeys([*experiment.info_keys, *experiment.sum_info]))
        envs = as_single_agents(cleanup.enter_context(task.build(*size, info_keys=info_keys)))
        envs = seen_as(view, envs)
    else:
        _check_given_envs(envs, num_envs, parameters, num_seeds, experiment)
        if pixels:
            raise ValueError("pixels goes with an env id. Wrap a VectorEnv in PixelObservation and FrameStack.")
        task, config, view = None, config or PPOConfig(), None
        envs = flattening_as_stored(envs, earlier.env_fields) if earlier else envs
    check_single_agent(envs, "PPO")
    spec = RunSpec(
        **_task_fields(task, envs),
        **_batch_fields(envs),
        **_policy_fields(envs, network, config, view, earlier),
        seed=0 if seed is None else seed,
        num_seeds=num_seeds,
        config=config,
        experiment=experiment,
    )
    check_minibatches(spec, has_memory(network))
    if earlier is None:  # A stored run goes on as it began.
        _check_learnable(envs, spec)
    return envs, spec


def _resolve(env_id: str, parameters: Mapping[str, Any] | None, earlier: RunSpec | None) -> Task:
    """An earlier run on this id decides whether it is bridged, and supplies the parameters and the asset left out."""
    if earlier is None or earlier.env_id != env_id:
        return with_tuned_parameters(resolve(env_id, parameters or {}))
    make = assets.maker(earlier.asset, given=parameters or {})
    if parameters is not None:
        kept = {name: x for name, x in earlier.parameters.items() if name in earlier_defaults(env_id)}
        return with_tuned_parameters(resolve(env_id, {**kept, **parameters}, earlier.bridged, make))
    check_stored_ids(earlier, named=env_id)
    return resolve(env_id, earlier.parameters, earlier.bridged, make)


def _task_fields(task: Task | None, envs: VectorEnv) -> dict[str, Any]:
    """The spec's fields that say what the run trains on. Envs that the caller built have no task."""
    asset = assets.asset_of(envs, observes_pictures(envs))
    chosen = task.env._chosen_keywords() if task and task.env else {}
    return {
        "env_id": task.env_id if task else None,
        "bridged": task.bridged if task else False,
        "env_fields": describe_task(task) if task else _describe_given(envs),
        "parameters": assets.without_asset({**task.parameters, **chosen}, asset) if task else {},
        "asset": asset,
    }


def _describe_given(envs: VectorEnv) -> dict[str, Any]:
    return describe(envs, "envs") | ({"envs.name": repr(envs.metadata.name)} if bridge_under(envs) else {})


def _batch_fields(envs: VectorEnv) -> dict[str, Any]:
    """The spec's numbers of instances and of devices, which count those of all processes."""
    return {
        "num_envs": envs.num_envs * (jax.process_count() if owns_its_envs(envs) else 1),
        "num_devices": jax.process_count() if owns_its_envs(envs) or envs.mesh is None else envs.mesh.size,
    }


def _policy_fields(
    envs: VectorEnv, network: Any, config: PPOConfig, pixels: PixelConfig | None, earlier: RunSpec | None
) -> dict[str, Any]:
    """The spec's fields that say what the policy is, and how it meets the envs."""
    assets.check_same_pictures(envs, earlier.env_fields if earlier else {})
    name = network if earlier and network is earlier.network else network_name(network, envs.observation_space)
    standardizes = earlier.standardizes_pictures if earlier else _standardizes_pictures(envs, name, config, pixels)
    is_privileged = earlier.privileged_critic if earlier else _has_privileged_critic(envs, name)
    return {
        "network": name,
        "observation_space": envs.observation_space,
        "action_space": checked_action_space(envs.action_space),
        "action_repeat": earlier.action_repeat if earlier else action_repeat(envs),
        "standardizes_pictures": standardizes,
        "privileged_critic": is_privileged,
        "pixels": pixels,
    }


def _has_privileged_critic(envs: VectorEnv, network: str) -> bool:
    return network in BUILT_IN and has_privileged_state(envs.observation_space)


def _standardizes_pictures(envs: VectorEnv, network: str, config: PPOConfig, pixels: PixelConfig | None) -> bool:
    """A policy from `pixels` may meet another renderer, whose small differences only stack_cnn would not magnify."""
    networks = ["stack_cnn"] if pixels else ["stack_cnn", "cnn", "nature_cnn", "gru"]
    return config.normalize_observations and network in networks and bool(pictures_in(envs.observation_space))


def _check_task(task: Task, num_seeds: int, experiment: Experiment) -> None:
    if task.bridged:
        _check_fits_a_bridge(num_seeds, experiment)
    elif task.env != task.with_parameters(task.parameters).env:
        raise ValueError(
            f"{task.env_id} comes out differently each time it is made, so the policy could not be scored on the task "
            "that it learned. Fix what is random through its parameters, or pass a VectorEnv."
        )


def _check_given_envs(
    envs: VectorEnv, num_envs: int | None, parameters: object, num_seeds: int, experiment: Experiment
) -> None:
    check_vector_env(envs, "train's first argument, if not an env id,")
    if num_envs is not None or parameters is not None:
        raise ValueError("num_envs and parameters go with an env id. For a VectorEnv, set them where you build it.")
    if not bridge_under(envs):
        return
    _check_fits_a_bridge(num_seeds, experiment)
    if experiment.eval_every is not None:
        raise ValueError(
            "Evaluating on these bridged envs would end their training episodes. Pass their id in place of them, or "
            "score progress.run.policy on other envs in a callback."
        )


def _check_fits_a_bridge(num_seeds: int, experiment: Experiment) -> None:
    if num_seeds > 1 or len(experiment.combinations) > 1:
        raise ValueError(
            "A bridged env trains one seed at a time, with one set of settings, since it cannot be vmapped. "
            "Start a run for each, and use `jaxenv compare`."
        )


def _check_learnable(envs: VectorEnv, spec: RunSpec) -> None:
    check_explorable(spec.action_space)
    check_mask(spec.observation_space, spec.action_space)
    check_mask_arrives(envs)
    check_privileged_state_arrives(envs)
