"""The loop of a game, with a learner beside it."""

import contextlib
import dataclasses
import gc
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxenv.catalog.identify import identify
from jaxenv.core.arguments import check_positive, checked_count
from jaxenv.core.timestep import is_game_over
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.rollout import Trajectory
from jaxenv.realtime.feed import Feed
from jaxenv.realtime.pacer import Pacer
from jaxenv.realtime.playing.controls import BAD, GOOD, HAND_BACK, PAUSE, QUIT, Controls, Keys
from jaxenv.realtime.playing.recording import Recorder, check_unused
from jaxenv.realtime.playing.stage import Stage
from jaxenv.realtime.playing.window import Window
from jaxenv.realtime.sampler import joined
from jaxenv.runtime.devices import spare_cpu
from jaxenv.wrappers.agents_as_instances import as_single_agents

_QUEUE_SIZE = 256
_LEAD_SECONDS = 0.002
_SWITCH_SECONDS = 0.0005  # The longest that a learner's Python may keep the game waiting at a time.


def play(
    envs: VectorEnv,
    policy: Callable[..., Any] | None = None,
    *,
    weights: PyTree = None,
    learner: Callable[[Feed], Any] | None = None,
    num_steps: int = 32,
    on_step: Callable[[Trajectory], Any] | None = None,
    keys: Keys | None = None,
    fps: float | None = None,
    record: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> list[float]:
    """Open a window in which a person plays the first instance. Returns the returns of its finished episodes.

    Args:
        envs: Native or bridged envs, usually one instance. Any other instances or agents are played by the policy, or
            at random.
        policy: As for `Sampler`. It plays until the person takes over.
        weights: The policy's first weights.
        learner: A function of a `Feed`, which runs on another thread and must return once that has stopped.
        num_steps: The steps in each of the feed's trajectories.
        on_step: Called with each step, as a trajectory, between frames.
        keys: From a key's name, or several joined by "+", to an action. "" is for no key.
        fps: Steps a second. The default is the env's own.
        record: A new file for every transition, which `load_recording` reads.
        seconds: Stop after this long.
        seed: Decides the episodes.
    """
    check_vector_env(envs)
    has_rivals, envs = envs.num_agents is not None, as_single_agents(envs)
    fps = envs.metadata.render_fps if fps is None else fps
    check_positive("seconds", seconds := math.inf if seconds is None else seconds)
    if record is not None:
        check_unused(record)
    with contextlib.ExitStack() as stack:
        window = stack.enter_context(contextlib.closing(Window()))
        feed = Feed(weights, spare_cpu(), _QUEUE_SIZE, "drop_oldest", None)
        stage = Stage(envs, policy, jax.random.key(checked_count("seed", seed, minimum=0)))
        controls, task = Controls(envs, keys), envs.metadata.name
        if not controls.names and policy is None:
            raise ValueError(
                f"There are no usual keys for {task}, whose actions are {envs.action_space}. "
                "Give it a policy to watch, or call play with keys=."
            )
        game = _Game(stage, window, controls, feed, Pacer("fps", fps, _LEAD_SECONDS), policy is not None)
        game.by_person |= has_rivals and bool(controls.names)
        example = game.warm_up()
        if record is not None:
            recorder = Recorder(record, example, {"task": task, "fps": fps, "seed": seed, **_named(envs)})
            game.listeners.append(stack.enter_context(contextlib.closing(recorder)).write)
        if on_step is not None:
            game.listeners.append(on_step)
        if learner is not None:
            game.listeners.append(_Batcher(game, feed, checked_count("num_steps", num_steps)))
            stack.enter_context(_learning(learner, feed, game))
        window.open(f"jaxenv: {task}", stage.frame(), game.help_lines())
        with _smooth_python():
            game.run(seconds)
    return game.returns


def _named(envs: VectorEnv) -> dict[str, Any]:
    return identity._asdict() if (identity := identify(envs)) else {}


class _Game:
    def __init__(
        self, stage: Stage, window: Window, controls: Controls, feed: Feed, pacer: Pacer, has_policy: bool
    ) -> None:
        self._stage, self._window, self._controls, self._pacer = stage, window, controls, pacer
        self._can_swap, self._paused, self._so_far = has_policy and bool(controls.names), False, 0.0
        self._pending_feedback = self._net_feedback = 0
        self.by_person, self.over = not has_policy, False
        self.weights, self.version = feed._newest()
        self.listeners: list[Callable[[Trajectory], Any]] = []
        self.returns: list[float] = []

    def warm_up(self) -> Trajectory:
        """Compile everything, and start again. Returns an example of a step."""
        for _ in range(2):  # A state from a step may be laid out otherwise than one from a reset.
            self._stage.frame()
            example = self._step(0.0)
        self._stage.reset()
        return example

    def help_lines(self) -> list[str]:
        others = [f"{GOOD}: good", f"{BAD}: bad", f"{PAUSE}: pause", "esc: quit"]
        hand_back = [f"{HAND_BACK}: swap with the policy"] if self._can_swap else []
        names = ", ".join(self._controls.names)
        return [
            f"Play with: {names}" if names else "This env has no keys to play with.",
            "    ".join(hand_back + others),
        ]

    def run(self, seconds: float) -> None:
        began, frame = time.perf_counter(), self._stage.frame()
        while not self.over and (now := time.perf_counter() - began) < seconds:
            self._read_keys()
            row = None if self._paused else self._step(now)
            frame = frame if row is None else self._stage.frame()
            try:
                self._window.draw(frame, self._status())
                self._pacer.wait()  # With the frame in hand, so that the time it took to make does not show.
                self._window.show()
            finally:  # A step that was taken is recorded, even after Ctrl-C.
                if row is not None:
                    self._tell(row)

    def _read_keys(self) -> None:
        self._window.poll()
        for name in self._window.pressed:
            self.over |= name == QUIT
            self._paused ^= name == PAUSE
            if name == HAND_BACK and self._can_swap:
                self.by_person = not self.by_person
            self.by_person |= name in self._controls.names
            self._pending_feedback += (name == GOOD) - (name == BAD)

    def _step(self, now: float) -> Trajectory:
        row = self._stage.step(self.weights, self._controls.action(self._window.held), self.by_person)
        first = np.arange(row.done.size).reshape(row.done.shape) == 0
        feedback, self._pending_feedback = self._pending_feedback, 0
        self._net_feedback += feedback
        extras = {"by_person": first & self.by_person, "feedback": first * np.int32(feedback)}
        return dataclasses.replace(row, extras={**extras, "seconds": np.full(first.shape, now)})

    def _tell(self, row: Trajectory) -> None:
        self._so_far = row.episode_return[0, 0].item()
        if is_game_over(row)[0, 0]:
            self.returns.append(self._so_far)
        for listener in self.listeners:
            listener(row)

    def _status(self) -> str:
        player = "Paused" if self._paused else "You play" if self.by_person else "The policy plays"
        last = f"    last episode {self.returns[-1]:.0f}" if self.returns else ""
        return f"{player}    return {self._so_far:.0f}{last}    feedback {self._net_feedback:+d}"


class _Batcher:
    """Gathers steps for the feed. The game takes new weights between trajectories, so that each has one version."""

    def __init__(self, game: _Game, feed: Feed, num_steps: int) -> None:
        self._game, self._feed, self._num_steps = game, feed, num_steps
        self._rows: list[Trajectory] = []

    def __call__(self, row: Trajectory) -> None:
        self._rows.append(row)
        if len(self._rows) == self._num_steps:
            self._feed._put(joined(self._rows), self._game.version)
            self._game.weights, self._game.version = self._feed._newest()
            self._rows = []


@contextlib.contextmanager
def _learning(learner: Callable[[Feed], Any], feed: Feed, game: _Game) -> Iterator[None]:
    """An error on either side stops the other."""
    with ThreadPoolExecutor(1, "jaxenv learner") as thread:
        outcome = thread.submit(learner, feed)
        outcome.add_done_callback(lambda done: setattr(game, "over", game.over or done.exception() is not None))
        try:
            yield
        except Exception as error:
            feed._stop(RuntimeError(f"The game has failed: {error}"))
            raise
        finally:
            feed._stop()
    outcome.result()


@contextlib.contextmanager
def _smooth_python() -> Iterator[None]:
    """A full collection of the objects that JAX has made would take several frames."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
