"""Collecting trajectories on a thread of their own."""

import atexit
import dataclasses
import threading
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from jaxenv.core.arguments import checked_count, checked_key
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.rollout import Trajectory, rollout
from jaxenv.realtime.feed import Feed, with_weights
from jaxenv.realtime.pacer import Pacer
from jaxenv.runtime.devices import made_on, spare_cpu


class Sampler(Feed):
    """Resets the envs, compiles, and steps them in the background until it is closed. Use it in a `with` block.

        with Sampler(envs, policy, key, num_steps=32, weights=weights) as sampler:
            for batch in itertools.islice(sampler, 100):
                weights = update(weights, batch.traj)
                sampler.publish(weights)

    Args:
        envs: Native or bridged envs, which nothing else may step meanwhile. Closing the sampler leaves them open.
        policy: As for `rollout`, with the weights as a first argument if there are any.
        key: The source of the episodes and of the policy's keys.
        num_steps: The steps in a trajectory.
        weights: The first weights: any pytree of arrays.
        carry: As for `rollout`. It goes on from one trajectory to the next.
        rate: Steps a second for each instance, or None for as many as it can.
        queue_size: How many trajectories may wait for the learner.
        when_full: "wait", or "drop_oldest".
        max_lag: Trajectories whose lag has grown beyond this are dropped.
        device: Where envs without `devices` run. Programs on one device take turns, so the default is the last
            accelerator, or a CPU device of its own.
    """

    def __init__(
        self,
        envs: VectorEnv,
        policy: Callable[..., Any],
        key: jax.Array,
        num_steps: int,
        *,
        weights: PyTree = None,
        carry: PyTree = None,
        rate: float | None = None,
        queue_size: int = 2,
        when_full: str = "wait",
        max_lag: int | None = None,
        device: Any = None,
    ) -> None:
        check_vector_env(envs)
        if envs.mesh is not None and device is not None:
            raise ValueError("These envs have their own devices. Leave device out.")
        placement = jax.NamedSharding(envs.mesh, jax.P()) if envs.mesh else device or _usual_device()
        super().__init__(weights, placement, queue_size, when_full, max_lag)
        self._envs, self._pacer = envs, None if rate is None else Pacer("rate", rate)
        num_steps, key = checked_count("num_steps", num_steps), checked_key(key)
        self._calls_a_trajectory, steps_a_call = (1, num_steps) if rate is None else (num_steps, 1)

        def collect(loop: tuple[PyTree, ...], weights: PyTree) -> tuple[tuple[PyTree, ...], Trajectory]:
            state, memory, count = loop
            acting = with_weights(policy, weights), jax.random.fold_in(key, count)
            state, traj = rollout(envs, state, *acting, steps_a_call, carry=memory, initial_carry=carry)
            return (state, traj.final_carry, count + 1), traj

        def start() -> tuple[PyTree, ...]:
            return envs.reset(key)[0], carry, np.uint32(0)

        self._loop = start() if envs.mesh else made_on(placement, start)
        self._program = jax.jit(collect).lower(self._loop, self._weights).compile()
        self._thread = threading.Thread(target=self._sample, name="jaxenv sampler", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # A thread that is still inside XLA would crash the exit.

    def close(self) -> None:
        """Stop after the program that is running. Raises the sampler's error, if nothing has yet."""
        self._stop()
        self._thread.join()
        atexit.unregister(self.close)
        self._raise_error()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _sample(self) -> None:
        try:
            while self._wait_for_room():
                weights, version = self._newest()
                pieces = [self._collect(weights) for _ in range(self._calls_a_trajectory) if not self._stopped]
                if len(pieces) == self._calls_a_trajectory:
                    self._put(joined(pieces), version)
        except BaseException as error:
            self._stop(error)

    def _collect(self, weights: PyTree) -> Trajectory:
        if self._pacer:
            self._pacer.wait()
        loop = jax.device_put(self._loop, self._program.input_shardings[0][0])
        self._loop, traj = raising_host_errors(self._envs, self._program)(loop, weights)
        on_host: Trajectory = jax.device_get(traj)
        return on_host


def _usual_device() -> Any:
    return spare_cpu() if jax.default_backend() == "cpu" else jax.local_devices()[-1]


def joined(pieces: list[Trajectory]) -> Trajectory:
    """Consecutive trajectories of NumPy arrays as one."""
    rows = [dataclasses.replace(piece, final_carry=None) for piece in pieces]
    whole: Trajectory = jax.tree.map(lambda *parts: np.concatenate(parts), *rows)
    return dataclasses.replace(whole, final_carry=pieces[-1].final_carry)
