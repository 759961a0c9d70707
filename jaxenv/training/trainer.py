"""The loop around PPO's jitted iteration: seeds, progress and checkpoints."""

import contextlib
import os
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxenv.catalog.resolve import fallback_notice
from jaxenv.core.vector import VectorEnv
from jaxenv.live.logger import check_tensorboard
from jaxenv.runtime import processes
from jaxenv.runtime.termination import sigterm_as_interrupt
from jaxenv.training import ppo
from jaxenv.training.config import PPOConfig
from jaxenv.training.learners import Learner, LearnerWithOwnEnvs, owns_its_envs
from jaxenv.training.preparation import prepare
from jaxenv.training.progress import showing_progress
from jaxenv.training.runs.arrays import Arrays, to_arrays
from jaxenv.training.runs.history import METRICS, History
from jaxenv.training.runs.pictures import check_drawing, save_pictures
from jaxenv.training.runs.run import Run, stored_history
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec


def train(
    envs: str | VectorEnv,
    config: PPOConfig | None = None,
    *,
    seed: int | None = None,
    num_seeds: int | None = None,
    num_envs: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    checkpoint_seconds: float = 30.0,
    progress: bool = True,
    tensorboard: bool = False,
) -> Run:
    """Train a policy with PPO. With several processes, all call it alike and train one policy; the first writes.

    Args:
        envs: An env id, which is vectorised over the devices, or a VectorEnv. An id that only Gym has
            goes through `from_gym`, and one with several agents trains a policy that they share.
        config: PPO's settings. The default is `tuned_config` for an id, and `PPOConfig()` for a VectorEnv.
        seed: The first seed. The default is 0.
        num_seeds: How many seeds, counting up from `seed`, are trained at once. The default is 1.
        num_envs: With an id, the number of instances for each seed. With several agents, that of worlds.
        parameters: With an id, the keywords for `make` or `from_gym`.
        run_dir: A new or empty local folder for the config, metrics, checkpoints and pictures. None writes nothing.
        resume: Go on with the run in `run_dir`, if there is one. It supplies the settings that are left out. On
            native envs it ends as an unbroken run would have.
        checkpoint_seconds: The time between checkpoints. One is also written at the end, on Ctrl-C and on SIGTERM.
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
    own_folder, progress = folder if processes.is_leader() else None, progress and processes.is_leader()
    remedy = f"Resume the run from the last checkpoint in {run_dir}." if folder else "Start all of them again."
    with processes.explaining_losses(remedy), _explaining_full_memory(), contextlib.ExitStack() as cleanup:
        if jax.process_count() == 1:  # One of several has nothing to save, and would wait for the others as it exits.
            cleanup.enter_context(sigterm_as_interrupt())
        options: dict[str, Any] = {"num_envs": num_envs, "parameters": parameters, "seed": seed, "num_seeds": num_seeds}
        envs, spec = prepare(envs, config, **options, earlier=earlier, cleanup=cleanup)
        if spec.env_id and spec.bridged and progress:
            print(fallback_notice(spec.env_id, spec.parameters, envs), file=sys.stderr)
        if own_folder:
            own_folder.check_usable(spec, resume)
            check_drawing(envs)  # A faulty render fails now, not after training.
        _check_agreement(spec, folder.newest_iteration() if folder and earlier else 0)
        trainer = _Trainer(envs, spec, own_folder)  # Traces everything, so a faulty env leaves no folder behind.
        if own_folder:
            cleanup.enter_context(own_folder.writing(spec, resume))
        if folder and resume and (arrays := folder.read_checkpoint()):
            trainer.restore(arrays)
        run = Run(spec, trainer.finish(checkpoint_seconds, progress, tensorboard), envs)
        if own_folder:
            save_pictures(own_folder, run, spec.env_id or "PPO")
    return run


class _Trainer:
    """Every process has one, and the leader's has the folder."""

    def __init__(self, envs: VectorEnv, spec: RunSpec, folder: RunFolder | None) -> None:
        self.spec, self.folder = spec, folder
        self.total = ppo.num_iterations(spec.config, spec.num_envs)
        self.learner = (LearnerWithOwnEnvs if owns_its_envs(envs) else Learner)(envs, spec)
        self.history = History(spec)

    def restore(self, arrays: Arrays) -> None:
        self.history = stored_history(self.spec, arrays)
        self.learner.restore(arrays, finished=len(self.history) == self.total)

    def finish(self, checkpoint_seconds: float, progress: bool, tensorboard: bool) -> Arrays:
        with contextlib.ExitStack() as stack:
            reports = [stack.enter_context(showing_progress(self.history, self.total, progress))]
            if self.folder:
                reports.append(stack.enter_context(self.folder.logging(self.history, tensorboard)))
            try:  # Saving comes before the log is closed, since a scheduler's signal may have ended its writer.
                self._loop(reports, checkpoint_seconds)
                return self._save()
            except KeyboardInterrupt:
                if jax.process_count() == 1:  # Saving needs all processes, and the others may be going on.
                    self._save()
                raise

    def _loop(self, reports: list[Callable[[], None]], checkpoint_seconds: float) -> None:
        self.learner.compile()
        last_saved = time.monotonic()
        origin = last_saved - self.history.seconds
        while len(self.history) < self.total:
            state, metrics = self.learner.iterate()
            _check_finite(metrics, len(self.history) + 1)
            if np.any(metrics.get("contact_overflow", False)):
                warnings.warn("Steps with more contacts than max_contacts ended episodes. Raise that.", stacklevel=1)
            self.history.append({**metrics, "seconds": time.monotonic() - origin})
            self.learner.state = state
            for report in reports:
                report()
            if processes.leaders_choice(
                self.folder is not None and time.monotonic() - last_saved >= checkpoint_seconds
            ):
                self._save()
                last_saved = time.monotonic()

    def _save(self) -> Arrays:
        state, columns = processes.gathered(self.learner.state), self.history.columns()
        count = int(state.iteration[0])  # Ctrl-C may have come after the history grew and before the state followed.
        arrays = to_arrays({**state._asdict(), "metrics": {name: columns[name][:count] for name in METRICS}})
        if self.folder and count:
            self.folder.save_checkpoint(count, arrays, self.spec)
        return arrays


@contextlib.contextmanager
def _explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        cause = next((line for line in str(error).splitlines() if "out of memory" in line.lower()), None)
        if cause is None:
            raise
        raise MemoryError(
            f"Training does not fit in memory ({cause.rstrip('.')}). Lower hidden_sizes, num_envs, num_steps or "
            "num_seeds, or raise num_minibatches."
        ) from error


def _check_agreement(spec: RunSpec, first_iteration: int) -> None:
    settings = spec.env_id, spec.parameters, spec.model, spec.num_envs, spec.seeds, spec.config
    if not processes.agree(zlib.crc32(repr(settings).encode()), first_iteration):
        raise ValueError(
            "The processes disagree on the run's settings, or on the checkpoint to resume from. Give all the same "
            "arguments and, to resume, a run folder that all can read."
        )


def _check_finite(metrics: Mapping[str, Any], iteration: int) -> None:
    if not np.isfinite([metrics["policy_loss"], metrics["value_loss"]]).all():
        raise FloatingPointError(
            f"The loss is not finite in iteration {iteration}. Look for NaN in the env with check_env, wrap it in "
            "NonFiniteGuard, or lower the learning rate."
        )
