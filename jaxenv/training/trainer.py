"""`train`: from its arguments to a finished run."""

import contextlib
import dataclasses
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from jaxenv.catalog.resolve import bridge_notice
from jaxenv.core.arguments import checked_count
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.info import warn_of_last_cost
from jaxenv.realtime.logger import check_tensorboard
from jaxenv.runtime import processes
from jaxenv.runtime.termination import sigterm_as_interrupt
from jaxenv.training.callbacks import Progress
from jaxenv.training.config import PPOConfig
from jaxenv.training.curriculum import Curriculum, randomized, varied_parameters, with_randomizer
from jaxenv.training.loop import Loop
from jaxenv.training.pixels import PixelConfig
from jaxenv.training.preparation import prepare
from jaxenv.training.runs.experiment import Experiment
from jaxenv.training.runs.history import History
from jaxenv.training.runs.pictures import GIF_FRAMES, check_drawing, save_pictures
from jaxenv.training.runs.run import Run
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.tuned import usual_info_keys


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
    network: Any = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    info_keys: Sequence[str] | None = None,
    sum_info: Sequence[str] | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    randomize: Callable[[jax.Array], Mapping[str, Any]] | None = None,
    curriculum: Callable[[Progress], Any] | None = None,
    gif_frames: int = GIF_FRAMES,
    pixels: bool | PixelConfig | None = None,
) -> Run:
    """Train a policy with PPO. With several processes, all call it alike and train one policy; the first writes.

    Args:
        envs: An env id, which is vectorised over the devices, or a VectorEnv. An id that only Gym has
            goes through `from_gym`, and one with several agents trains a policy that they share.
        config: PPO's settings. The default is `tuned_config` for an id, and `PPOConfig()` for a VectorEnv. On more
            than eight cores or a large card, a built-in task's settings and instances are scaled up, unless you give
            `config`, `num_envs`, `network` or `sweep`.
        seed: The first seed. The default is 0.
        num_seeds: How many seeds, counting up from `seed`, are trained at once. The default is 1.
        num_envs: With an id, the number of instances for each seed. With several agents, that of worlds.
        parameters: With an id, the keywords for `make` or `from_gym`.
        run_dir: A new or empty local folder for the config, metrics, checkpoints and pictures. None writes nothing.
        resume: Go on with the run in `run_dir`, if there is one. It supplies the settings that are left out. On
            native envs it ends as an unbroken run would have. A larger `total_steps` extends it.
        checkpoint_seconds: The time between checkpoints. One is also written at the end, on Ctrl-C and on SIGTERM.
        progress: Whether to show progress on standard error.
        tensorboard: Whether to write the metrics for TensorBoard too, in the run folder.
        network: "mlp", "cnn", "nature_cnn", "stack_cnn", "gru", a Flax module or a pair `(init, apply)`. The default
            is "nature_cnn" for an Atari id, "stack_cnn" with `pixels`, "cnn" for other pictures, and else the MLP.
            Your own maps a batch of observations to `(logits or means, values)`.
        sweep: Lists of values for some of PPO's real-valued settings. Every combination is trained with every seed,
            all at once.
        info_keys: Entries of `info`, such as "success", whose value at an episode's last step joins the metrics.
            The default is none, or for a walking task or PandaLift the terms of its reward and its scores.
        sum_info: Entries of `info`, such as "cost", whose sum over an episode joins the metrics.
        eval_every: The env steps between evaluations. There is also one at the end, and `run.best` keeps the best.
        eval_episodes: The episodes in each of them. The default is 32.
        callback: It is called with a `Progress` after every iteration.
        randomize: With an id, as for `vectorize`. Evaluation leaves it out.
        curriculum: It is called with a `Progress` before every iteration, and gives parameters of the env for the
            episodes that begin from then on: a dict, or a `jax.tree_util.Partial` that draws one from a key.
            Evaluation leaves it out.
        gif_frames: The most steps that the run folder's GIF shows. With 0 there is none.
        pixels: With an id, True or a `PixelConfig` trains on the env's pictures, with settings and a network for
            those. The run keeps the choice, for scoring, playing and resuming.
    """
    _check_options(run_dir, resume, tensorboard, checkpoint_seconds, callback)
    gif_frames = checked_count("gif_frames", gif_frames, minimum=0)
    if randomize is not None and not isinstance(envs, str):
        raise ValueError("randomize goes with an env id. For a VectorEnv, pass it to vectorize or make_vec.")
    folder = None if run_dir is None else RunFolder(run_dir)
    earlier = folder.read_spec() if folder and resume and folder.config.exists() else None
    experiment = (earlier.experiment if earlier else Experiment(info_keys=usual_info_keys(envs))).changed(
        sweep=sweep, info_keys=info_keys, sum_info=sum_info, eval_every=eval_every, eval_episodes=eval_episodes
    )
    warn_of_last_cost(info_keys or (), experiment.sum_info)
    own_folder, progress = folder if processes.is_leader() else None, progress and processes.is_leader()
    remedy = f"Resume the run from the last checkpoint in {run_dir}." if folder else "Start all of them again."
    with processes.explaining_losses(remedy), _explaining_full_memory(), contextlib.ExitStack() as cleanup:
        if jax.process_count() == 1:  # One of several has nothing to save, and would wait for the others as it exits.
            cleanup.enter_context(sigterm_as_interrupt())
        options: dict[str, Any] = {"num_envs": num_envs, "parameters": parameters, "seed": seed, "num_seeds": num_seeds}
        options |= {"network": network, "experiment": experiment, "pixels": pixels}
        envs, spec = prepare(envs, config, **options, earlier=earlier, cleanup=cleanup)
        varied, stages, spec = _vary(envs, spec, randomize, curriculum)
        if spec.env_id and spec.bridged and progress:
            print(bridge_notice(spec.env_id, envs), file=sys.stderr)
        if own_folder:
            own_folder.check_usable(spec, resume)
        if own_folder and gif_frames:
            check_drawing(envs)  # A faulty render fails now, not after training.
        _check_agreement(spec, folder.newest_iteration() if folder and earlier else 0)
        # This traces everything, so a faulty env leaves no folder behind.
        loop = Loop(envs, varied, spec, network, own_folder, stages, callback)
        if own_folder:
            cleanup.enter_context(own_folder.writing(spec, resume))
        if folder and resume and (arrays := folder.read_checkpoint()):
            loop.restore(arrays)
        run = loop.finish(checkpoint_seconds, progress, tensorboard)
        if own_folder:
            save_pictures(own_folder, run, gif_frames)
    return run


def _check_options(run_dir: object, resume: bool, tensorboard: bool, checkpoint_seconds: float, callback: Any) -> None:
    if resume and run_dir is None:
        raise ValueError("resume=True needs the run_dir to resume from.")
    if tensorboard:
        check_tensorboard()
        if run_dir is None:
            raise ValueError("tensorboard=True needs a run_dir to write to.")
    if not checkpoint_seconds >= 0:
        raise ValueError(f"checkpoint_seconds must be zero or more, but got {checkpoint_seconds}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function that takes a Progress, but got {callback!r}.")


def _vary(
    envs: VectorEnv, spec: RunSpec, randomize: Any, function: Any
) -> tuple[VectorEnv, Curriculum | None, RunSpec]:
    """The envs to train on, at the curriculum's first stage, and a spec that names what varies in them."""
    if randomize is None and function is None:
        return envs, None, spec
    envs = envs if randomize is None else randomized(envs, randomize)
    curriculum = None if function is None else Curriculum(envs, function, History(spec))
    envs = envs if curriculum is None else with_randomizer(envs, curriculum.first)
    return envs, curriculum, dataclasses.replace(spec, varied=varied_parameters(envs))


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
    settings: tuple[object, ...] = spec.env_id, spec.parameters, spec.asset, spec.num_envs, spec.seeds, spec.config
    settings += spec.network, spec.experiment, spec.varied, spec.pixels
    if not processes.agree(zlib.crc32(repr(settings).encode()), first_iteration):
        raise ValueError(
            "The processes disagree on the run's settings, or on the checkpoint to resume from. Give all the same "
            "arguments and, to resume, a run folder that all can read."
        )
