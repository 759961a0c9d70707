"""The loop around PPO's jitted iteration: seeds, progress and checkpoints."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxenv.bridges.bridged import bridge_under, fallback_notice
from jaxenv.bridges.state import with_live_envs
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.logs.logger import check_tensorboard
from jaxenv.training import ppo
from jaxenv.training.checkpoint import Arrays, from_arrays, to_arrays
from jaxenv.training.config import PPOConfig
from jaxenv.training.history import METRICS, History
from jaxenv.training.pictures import check_drawing, save_pictures
from jaxenv.training.preparation import prepare
from jaxenv.training.progress import showing_progress
from jaxenv.training.run import Run, stored_history
from jaxenv.training.run_folder import RunFolder
from jaxenv.training.spec import RunSpec


def train(
    envs: str | VectorEnv,
    config: PPOConfig | None = None,
    *,
    seed: int = 0,
    num_seeds: int = 1,
    num_envs: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    checkpoint_seconds: float = 30.0,
    progress: bool = True,
    tensorboard: bool = False,
) -> Run:
    """Train a policy with PPO.

    Args:
        envs: An env id, which is vectorised over this process's devices, or a VectorEnv. An id that only Gym has
            goes through `from_gym`, and one with several agents trains a policy that they share.
        config: PPO's settings. The default is `tuned_config` for an id, and `PPOConfig()` for a VectorEnv.
        seed: The first seed.
        num_seeds: How many seeds, counting up from `seed`, are trained at once.
        num_envs: With an id, the number of instances for each seed. With several agents, that of worlds.
        parameters: With an id, the keywords for `make` or `from_gym`.
        run_dir: A new or empty folder for the config, metrics, checkpoints and pictures. None writes nothing.
        resume: Go on with the run in `run_dir`, if there is one. On native envs it ends as an unbroken run would have.
        checkpoint_seconds: The time between checkpoints. One is also written at the end and on Ctrl-C.
        progress: Whether to show progress on standard error.
        tensorboard: Whether to write the metrics for TensorBoard too, in the run folder.
    """
    if resume and run_dir is None:
        raise ValueError("resume=True needs the run_dir to resume from.")
    if tensorboard:
        check_tensorboard()
        if run_dir is None:
            raise ValueError("tensorboard=True needs a run_dir to write to.")
    if not checkpoint_seconds >= 0:
        raise ValueError(f"checkpoint_seconds must be zero or more, but got {checkpoint_seconds}.")
    folder = None if run_dir is None else RunFolder(run_dir)
    earlier = folder.read_spec() if folder and resume and folder.config.exists() else None
    with contextlib.ExitStack() as cleanup:
        options: dict[str, Any] = {"num_envs": num_envs, "parameters": parameters, "seed": seed, "num_seeds": num_seeds}
        envs, spec = prepare(envs, config, **options, earlier=earlier, cleanup=cleanup)
        if spec.bridged and progress:
            print(fallback_notice(spec.env_id, envs), file=sys.stderr)
        if folder:
            folder.check_usable(spec, resume)
            check_drawing(envs)  # A faulty render fails now, not after training.
        trainer = _Trainer(envs, spec, folder)  # Traces everything, so a faulty env leaves no folder behind.
        if folder:
            cleanup.enter_context(folder.writing(spec, resume))
        run = Run(spec, trainer.finish(checkpoint_seconds, progress, tensorboard), envs)
        if folder:
            save_pictures(folder, run, spec.env_id or "PPO")
    return run


class _Trainer:
    """Holds the state of all seeds, stacked on a first axis."""

    def __init__(self, envs: VectorEnv, spec: RunSpec, folder: RunFolder | None) -> None:
        self.envs, self.spec, self.folder = envs, spec, folder
        self.total = ppo.num_iterations(spec.config, spec.num_envs)
        start = _over_seeds(spec, lambda seed: ppo.start(envs, spec.config, jax.random.key(seed)))
        self.state = envs._run(lambda: jax.jit(start)(np.array(spec.seeds, np.uint32)))
        self.lowered = jax.jit(_over_seeds(spec, functools.partial(ppo.iterate, envs, spec.config))).lower(self.state)
        self.history = History(spec)

    def finish(self, checkpoint_seconds: float, progress: bool, tensorboard: bool) -> Arrays:
        """Train to the end, from the newest checkpoint if there is one."""
        if self.folder and (arrays := self.folder.read_checkpoint()):
            restored, self.history = from_arrays(arrays, self.state), stored_history(self.spec, arrays)
            if bridge_under(self.envs) and len(self.history) < self.total:
                restored = _over_seeds(self.spec, self._with_new_episodes)((restored, self.state))
            self.state = restored
        try:
            with contextlib.ExitStack() as stack:
                reports = [stack.enter_context(showing_progress(self.history, self.total, progress))]
                if self.folder:
                    reports.append(stack.enter_context(self.folder.logging(self.history, tensorboard)))
                self._loop(reports, checkpoint_seconds)
        except KeyboardInterrupt:
            self._save()
            raise
        self._save()
        return self._arrays()

    def _with_new_episodes(self, states: tuple[ppo.TrainState, ppo.TrainState]) -> ppo.TrainState:
        """A bridged env cannot be restored, but its wrappers' statistics can."""
        restored, fresh = states
        key = jax.random.fold_in(jax.random.key(self.spec.seed), restored.iteration)
        env_state = with_live_envs(restored.env_state, fresh.env_state)
        env_state, _ = self.envs.reset_where(env_state, np.ones(self.spec.num_envs, bool), key)
        return restored._replace(env_state=env_state, discounted_return=fresh.discounted_return)

    def _loop(self, reports: list[Callable[[], None]], checkpoint_seconds: float) -> None:
        iterate = self.lowered.compile()
        (placement,), _ = iterate.input_shardings
        last_saved = time.monotonic()
        origin = last_saved - self.history.seconds
        while len(self.history) < self.total:
            state, metrics = self.envs._run(lambda: iterate(jax.device_put(self.state, placement)))
            metrics = jax.device_get(metrics)
            _check_finite(metrics, len(self.history) + 1)
            self.history.append({**metrics, "seconds": time.monotonic() - origin})
            self.state = state
            for report in reports:
                report()
            if time.monotonic() - last_saved >= checkpoint_seconds:
                self._save()
                last_saved = time.monotonic()

    def _save(self) -> None:
        if self.folder and (iteration := int(self.state.iteration[0])):
            self.folder.save_checkpoint(iteration, self._arrays())

    def _arrays(self) -> Arrays:
        # Ctrl-C may have come after the history grew and before the state followed.
        columns, count = self.history.columns(), int(self.state.iteration[0])
        return to_arrays({**self.state._asdict(), "metrics": {name: columns[name][:count] for name in METRICS}})


def _over_seeds(spec: RunSpec, function: Callable[[PyTree], PyTree]) -> Callable[[PyTree], PyTree]:
    """`vmap`, except that one seed runs without it: that is faster, and an env need not support it."""
    if spec.num_seeds > 1:
        return jax.vmap(function)
    return lambda stacked: jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], stacked)))


def _check_finite(metrics: Mapping[str, Any], iteration: int) -> None:
    if not np.isfinite([metrics["policy_loss"], metrics["value_loss"]]).all():
        raise FloatingPointError(
            f"The loss is not finite in iteration {iteration}. Look for NaN in the env with check_env, wrap it in "
            "NonFiniteGuard, or lower the learning rate."
        )
