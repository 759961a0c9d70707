"""What passes between a sampler and a learner on different threads: trajectories one way, and weights the other."""

import collections
import dataclasses
import functools
import logging
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp

from jaxenv.core.arguments import checked_count
from jaxenv.core.trees import PyTree, named_leaves
from jaxenv.loops.policy import Policy
from jaxenv.loops.rollout import Trajectory
from jaxenv.runtime.devices import copied_to


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """A trajectory, and where it came from.

    Attributes:
        traj: The transitions as NumPy arrays, shaped [num_steps, num_envs, ...].
        number: Counts the trajectories from 0, so a gap shows where some were dropped.
        version: That of the weights which made all of it. The first weights are version 0.
        lag: How many newer versions had been published when it was taken.
    """

    traj: Trajectory
    number: int
    version: int
    lag: int = 0


class Feed:
    """The learner's end. Iterating gives batches until sampling has stopped and none is left.

    Attributes:
        version: That of the newest weights.
        num_dropped: The trajectories that were dropped because the queue was full.
        num_stale: Those that were dropped because their lag was above `max_lag`.
    """

    def __init__(self, weights: PyTree, placement: Any, queue_size: int, when_full: str, max_lag: int | None) -> None:
        if when_full not in ("wait", "drop_oldest"):
            raise ValueError(f"when_full must be 'wait' or 'drop_oldest', but got {when_full!r}.")
        self._size, self._waits = checked_count("queue_size", queue_size), when_full == "wait"
        self._max_lag = None if max_lag is None else checked_count("max_lag", max_lag, minimum=0)
        self._placement, self._changed = placement, threading.Condition()
        self._queue: collections.deque[Batch] = collections.deque()
        self._weights = self._own_copy(weights)
        self._stopped, self._num_made = False, 0
        self._error: BaseException | None = None  # Until it has been raised here.
        self.version = self.num_dropped = self.num_stale = 0

    @property
    def is_open(self) -> bool:
        """Whether sampling goes on. Like every call here, it raises the error that sampling stopped with."""
        self._raise_error()
        return not self._stopped

    def get(self, timeout: float | None = None) -> Batch | None:
        """The oldest batch. None if there is none within `timeout` seconds, or sampling has stopped."""
        if timeout is not None and math.isnan(timeout):  # No time would ever pass it.
            raise ValueError("timeout must be a number of seconds, or None to wait for a batch, but got nan.")
        timeout = None if timeout is None or timeout > threading.TIMEOUT_MAX else timeout
        with self._changed:
            self._changed.wait_for(lambda: self._has_fresh_batch() or self._stopped, timeout)
            if not self._queue:
                self._raise_error()
                return None
            batch = self._queue.popleft()
            self._changed.notify_all()
            return dataclasses.replace(batch, lag=self.version - batch.version)

    def drain(self) -> list[Batch]:
        """The batches that are ready, without waiting. Once none is left, it raises the sampler's error."""
        with self._changed:
            if not self._queue:
                self._raise_error()
            return list(iter(lambda: self.get(0) if self._queue else None, None))

    def publish(self, weights: PyTree) -> int:
        """Have the next trajectory use a copy of these weights. Returns their version."""
        self._raise_error()
        _check_same_types(self._weights, weights)
        weights = self._own_copy(weights)
        with self._changed:
            self._weights, self.version = weights, self.version + 1
            self._has_fresh_batch()
            return self.version

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.get, None)

    def _has_fresh_batch(self) -> bool:
        while self._queue and self._max_lag is not None and self.version - self._queue[0].version > self._max_lag:
            self._queue.popleft()
            self.num_stale += 1
            self._changed.notify_all()
        return bool(self._queue)

    def _own_copy(self, weights: PyTree) -> PyTree:
        """The learner may donate its arrays. It waits for them here, so that the sampler never does."""
        return copied_to(self._placement, weights)

    def _raise_error(self) -> None:
        if (error := self._error) is not None:
            self._error = None
            raise error

    # The sampler's end.

    def _newest(self) -> tuple[PyTree, int]:
        with self._changed:
            return self._weights, self.version

    def _wait_for_room(self) -> bool:
        """Whether to go on. Waiting before a trajectory, not after it, lets that use newer weights."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self._waits or len(self._queue) < self._size)
            return not self._stopped

    def _put(self, traj: Trajectory, version: int) -> None:
        with self._changed:
            if len(self._queue) == self._size:
                self._queue.popleft()
                self.num_dropped += 1
            self._queue.append(Batch(traj=traj, number=self._num_made, version=version))
            self._num_made += 1
            self._changed.notify_all()

    def _stop(self, error: BaseException | None = None) -> None:
        with self._changed:
            if not self._stopped and (lost := self.num_dropped + self.num_stale):
                notice = "%d of %d trajectories were dropped: %d from a full queue, and %d for their lag."
                logging.getLogger("jaxenv").warning(notice, lost, self._num_made, self.num_dropped, self.num_stale)
            self._stopped, self._error = True, self._error or error
            self._changed.notify_all()


def with_weights(policy: Callable[..., Any], weights: PyTree) -> Policy:
    return policy if weights is None else functools.partial(policy, weights)


def _check_same_types(first: PyTree, new: PyTree) -> None:
    if first is None:
        raise ValueError("There are no weights to replace. Pass weights= at the start, with policy(weights, key, obs).")
    old_types, new_types = (
        {path: f"{jnp.result_type(x)}{list(jnp.shape(x))}" for path, x in named_leaves(tree, "weights").items()}
        for tree in (first, new)
    )
    for path in old_types | new_types:
        if old_types.get(path) != new_types.get(path):
            raise TypeError(
                f"New weights must have the form of the first, or the policy would compile again. But {path} was "
                f"{old_types.get(path, 'absent')}, and is {new_types.get(path, 'absent')}."
            )
