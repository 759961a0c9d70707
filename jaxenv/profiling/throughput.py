"""Measuring how fast envs step."""

import statistics
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv

Step = Callable[[jax.Array, PyTree], tuple[PyTree, PyTree]]  # (key, state) -> (state, outputs)


class Stopwatch:
    """Times a step function in a compiled loop that keeps its outputs, so that XLA cannot leave any work out."""

    def __init__(self, step: Step, state: PyTree, num_envs: int) -> None:
        def loop(state: PyTree, first: jax.Array, last: jax.Array) -> tuple[PyTree, PyTree]:
            keys = stream(jax.random.key(0), Purpose.POLICY)

            def body(t: jax.Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
                state, outputs = step(key_at(keys, t), carry[0])
                return state, jax.tree.map(_kept, carry[1], outputs)

            _, outputs = jax.eval_shape(step, jax.random.key(0), state)
            return jax.lax.fori_loop(first, last, body, (state, jax.tree.map(_nothing_kept, outputs)))

        began = time.perf_counter()
        self.program = jax.jit(loop).lower(state, 0, 0).compile()
        self.compile_seconds = time.perf_counter() - began
        self._state, self._num_envs, self._steps_taken, self._steps_a_call = state, num_envs, 0, 1

    def run(self, num_steps: int) -> float:
        """Take this many steps, and return the seconds that they took."""
        last = self._steps_taken + num_steps
        state = jax.device_put(self._state, self.program.input_shardings[0][0])
        began = time.perf_counter()
        self._state, _ = jax.block_until_ready(self.program(state, self._steps_taken, last))
        self._steps_taken = last
        return time.perf_counter() - began

    def rate(self, seconds: float) -> float:
        """Env steps a second, over one call that lasts about this long."""
        while (elapsed := self.run(self._steps_a_call)) < seconds / 2:
            self._steps_a_call = round(self._steps_a_call * min(seconds / elapsed, 100))
        return self._steps_a_call * self._num_envs / elapsed


def _nothing_kept(output: jax.ShapeDtypeStruct) -> jax.Array:
    dtype = jnp.uint8 if output.dtype == jnp.uint8 else jnp.result_type(output.dtype, jnp.float32)
    return jnp.zeros(output.shape, dtype)


def _kept(total: jax.Array, output: jax.Array) -> jax.Array:
    """A picture is only stored, since summing it as floats costs more than a step of an Atari game."""
    return output if total.dtype == jnp.uint8 else total + output


def random_play(envs: VectorEnv) -> Stopwatch:
    """A stopwatch on random actions, which consumes the observations, rewards and flags."""

    def step(key: jax.Array, state: PyTree) -> tuple[PyTree, PyTree]:
        state, ts = envs.step(state, envs.action_space.sample(key, envs.num_envs))
        return state, (ts.obs, ts.reward, ts.done)

    return Stopwatch(step, envs.reset(jax.random.key(0))[0], envs.num_envs)


def measure_throughput(envs: VectorEnv) -> tuple[float, float]:
    """The median env steps a second under random actions, and the seconds that compiling took."""
    stopwatch = random_play(envs)
    rate = raising_host_errors(envs, stopwatch.rate)
    return statistics.median(rate(0.3) for _ in range(7)), stopwatch.compile_seconds
