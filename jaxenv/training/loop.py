"""The loop around PPO's jitted iteration: metrics, evaluations, the user's functions and checkpoints."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxenv.core.vector import VectorEnv
from jaxenv.loops.evaluate import Evaluation
from jaxenv.runtime import processes
from jaxenv.training.callbacks import Progress
from jaxenv.training.curriculum import Curriculum
from jaxenv.training.ppo import algorithm
from jaxenv.training.ppo.learners import Learner, LearnerWithOwnEnvs, owns_its_envs
from jaxenv.training.progress import showing_progress
from jaxenv.training.runs import best
from jaxenv.training.runs.arrays import Arrays, to_arrays, upgraded, with_plain_keys
from jaxenv.training.runs.history import History
from jaxenv.training.runs.run import Run, network_of
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.soundness import Soundness

_FIRST_EVALUATION_SEED = 1_000_000  # The best policy is not chosen on the episodes that a user then scores it on.


class Loop:
    """Every process has a loop, and the leader's has the folder. It trains on `varied`, and evaluates on `envs`."""

    def __init__(
        self,
        envs: VectorEnv,
        varied: VectorEnv,
        spec: RunSpec,
        given_network: Any,
        folder: RunFolder | None,
        curriculum: Curriculum | None,
        callback: Callable[[Progress], object] | None,
    ) -> None:
        self._envs, self._spec, self._folder = envs, spec, folder
        self._curriculum, self._callback = curriculum, callback
        self._network = network_of(spec, given_network)
        kind = LearnerWithOwnEnvs if owns_its_envs(envs) else Learner
        self._learner = kind(varied, spec, self._network, curriculum.first if curriculum else None)
        self._history = History(spec)
        self._best: Arrays = {}
        self._soundness = Soundness(spec)

    def restore(self, arrays: Arrays) -> None:
        template = self._learner.state._asdict()
        arrays = upgraded(arrays, template)
        self._history, self._best = History(self._spec, arrays), best.best_of(arrays, template)
        self._learner.restore(arrays, finished=len(self._history) == self._spec.num_iterations)

    def finish(self, checkpoint_seconds: float, progress: bool, tensorboard: bool) -> Run:
        if len(self._history) < self._spec.num_iterations:
            self._check_can_be_kept()
        with contextlib.ExitStack() as stack:
            reports = [stack.enter_context(showing_progress(self._history, progress))]
            if self._folder:
                reports.append(stack.enter_context(self._folder.logging(self._history, tensorboard)))
            # Saving comes before the log is closed, since a scheduler's signal may have ended its writer.
            with self._saving_if_stopped():
                self._loop(reports, checkpoint_seconds)
                run = Run(self._spec, self._save(), self._envs, self._network)
        self._soundness.report()
        return run

    def _check_can_be_kept(self) -> None:
        """A state that cannot be stored, or a place that takes no checkpoint, must fail before training, not after."""
        arrays = to_arrays(_gathered(self._learner.state)._asdict())
        if self._folder:
            self._folder.try_checkpoint(arrays, self._spec)

    def _loop(self, reports: list[Callable[[], None]], checkpoint_seconds: float) -> None:
        self._learner.compile()
        last_saved = time.monotonic()
        while len(self._history) < self._spec.num_iterations:
            evaluation = self._iterate()
            for report in reports:
                report()
            if self._callback is not None and self._callback_stops(self._callback, evaluation):
                return
            is_due = self._folder is not None and time.monotonic() - last_saved >= checkpoint_seconds
            if processes.leaders_choice(is_due):
                self._save()
                last_saved = time.monotonic()

    def _iterate(self) -> Evaluation | None:
        stage = self._curriculum.stage(self._history) if self._curriculum else None
        started = time.monotonic()
        state, metrics = self._learner.iterate(stage)
        row: dict[str, Any] = {**metrics, "seconds": self._history.seconds + time.monotonic() - started}
        self._soundness.check(len(self._history) + 1, metrics)
        evaluation = self._evaluate(state, row) if self._is_time_to_evaluate() else None
        self._history.append(row)
        self._learner.state = state
        return evaluation

    def _is_time_to_evaluate(self) -> bool:
        every, done, size = self._spec.experiment.eval_every, len(self._history) + 1, self._spec.steps_per_iteration
        return every is not None and (done == self._spec.num_iterations or done * size % every < size)

    def _evaluate(self, state: algorithm.TrainState, row: dict[str, Any]) -> Evaluation:
        """Evaluate the policies, add the means to the row of metrics, and keep the best policies."""
        arrays, seed = to_arrays(_gathered(state)._asdict()), _FIRST_EVALUATION_SEED + len(self._history)
        run = Run(self._spec, arrays, self._envs, self._network)
        result: Evaluation = processes.gathered(run.evaluate(self._spec.experiment.eval_episodes, seed=seed))
        totals = {"eval_return": result.returns, "eval_length": result.lengths}
        totals |= {f"eval_info.{key}": values for key, values in result.info.items()}
        totals |= {f"eval_info_sum.{key}": values for key, values in result.info_sum.items()}
        row |= {name: values.mean(axis=1).astype(np.float32) for name, values in totals.items()}
        self._best = best.improved(self._best, arrays, row["eval_return"], keeps_envs=self._spec.env_id is None)
        return result

    def _callback_stops(self, callback: Callable[[Progress], object], evaluation: Evaluation | None) -> bool:
        # Gathering needs every process, and only some of them may ask for the run.
        state = _gathered(self._learner.state) if jax.process_count() > 1 else self._learner.state
        progress = Progress(self._history, functools.partial(self._snapshot, state, self._best), evaluation)
        callback(progress)
        return processes.leaders_choice(progress._is_stopped)

    def _snapshot(self, state: algorithm.TrainState, best_arrays: Arrays) -> Run:
        return Run(self._spec, self._to_arrays(state) | best_arrays, self._envs, self._network)

    def _to_arrays(self, state: algorithm.TrainState) -> Arrays:
        arrays = to_arrays(_gathered(state)._asdict())
        # Ctrl-C may have come after the history grew and before the state followed.
        return arrays | self._history.to_arrays(int(arrays["iteration"][0]))

    def _save(self) -> Arrays:
        arrays = self._to_arrays(self._learner.state) | self._best
        if self._folder and (count := int(arrays["iteration"][0])):
            self._folder.save_checkpoint(count, arrays, self._spec)
        return arrays

    @contextlib.contextmanager
    def _saving_if_stopped(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError:  # The last state may be spoilt already, and would replace a sound checkpoint.
            raise
        except (KeyboardInterrupt, Exception):
            if jax.process_count() == 1:  # Saving needs all processes, and the others may be going on.
                self._save()
            raise


def _gathered(state: algorithm.TrainState) -> algorithm.TrainState:
    whole: algorithm.TrainState = processes.gathered(with_plain_keys(state))
    return whole
