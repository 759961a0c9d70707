"""The bridge inside a jitted loop, beside other ways to step the same envs. Arguments choose among the cases."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import bridge_envs
import gymnasium
from common import print_heading, print_row, race, short

Rate = Callable[[float], float]
ROUNDS, SECONDS = 9, 0.5


def python_loop(stack: contextlib.ExitStack, envs: Any) -> Rate:
    stack.callback(envs.close)
    space = gymnasium.vector.utils.batch_space(envs.single_action_space, envs.num_envs)
    envs.reset()
    return functools.partial(bridge_envs.loop_rate, envs.step, [space.sample() for _ in range(64)], envs.num_envs)


def jitted_loop(stack: contextlib.ExitStack, envs: Any) -> Rate:
    """The observations arrive in the state. Like the other loops, this does nothing more with them."""
    import jax

    from jaxenv.profiling.throughput import Stopwatch

    def step(key: jax.Array, state: Any) -> tuple[Any, Any]:
        state, ts = envs.step(state, envs.action_space.sample(key, envs.num_envs))
        return state, (ts.reward, ts.done)

    return Stopwatch(step, stack.enter_context(envs).reset(jax.random.key(0))[0], envs.num_envs).rate


def first_ready(stack: contextlib.ExitStack, envs: Any) -> Rate:
    """A quarter of the instances at a time, with send and recv."""
    import jax

    from jaxenv.profiling.throughput import Stopwatch

    def step(key: jax.Array, state: Any) -> tuple[Any, Any]:
        state, ids, ts = envs.recv(state, envs.num_envs // 4)
        return envs.send(state, envs.action_space.sample(key, len(ids)), ids), (ts.reward, ts.done)

    key = jax.random.key(0)
    state = stack.enter_context(envs).send(envs.reset(key)[0], envs.action_space.sample(key, envs.num_envs))
    return Stopwatch(step, state, envs.num_envs // 4).rate


def on_workers(stack: contextlib.ExitStack, factory: Any, num_envs: int) -> dict[str, Rate]:
    # JAX is imported late throughout, since each of AsyncVectorEnv's processes imports this file.
    theirs = python_loop(stack, gymnasium.vector.AsyncVectorEnv([factory] * num_envs, context="forkserver"))
    import jaxenv

    return {
        "Ideal": stack.enter_context(contextlib.closing(bridge_envs.Ideal(factory, num_envs))).rate,
        "`step`": jitted_loop(stack, jaxenv.from_gym(factory, num_envs, num_workers=2)),
        "`send` and `recv`": first_ready(stack, jaxenv.from_gym(factory, num_envs, num_workers=2)),
        "`SyncVectorEnv`": python_loop(stack, gymnasium.vector.SyncVectorEnv([factory] * num_envs)),
        "`AsyncVectorEnv`": theirs,
    }


def in_process(stack: contextlib.ExitStack, factory: Any, num_envs: int) -> dict[str, Rate]:
    import jaxenv

    return {
        "`SyncVectorEnv`": python_loop(stack, gymnasium.vector.SyncVectorEnv([factory] * num_envs)),
        "No workers": jitted_loop(stack, jaxenv.from_gym(factory, num_envs, num_workers=0)),
        "Two workers": jitted_loop(stack, jaxenv.from_gym(factory, num_envs, num_workers=2)),
    }


def through_vector(stack: contextlib.ExitStack, factory: Any, num_envs: int) -> dict[str, Rate]:
    import jaxenv

    return {
        "Its own loop": python_loop(stack, factory(num_envs)),
        "`from_gym_vector`": jitted_loop(stack, jaxenv.from_gym_vector(factory(num_envs))),
    }


def ale_pong(num_envs: int) -> Any:
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv("pong", num_envs)


def envpool_pong(num_envs: int) -> Any:
    import envpool

    return envpool.make_gymnasium("Pong-v5", num_envs=num_envs)


CASES = {
    "HalfCheetah": (on_workers, bridge_envs.half_cheetah, 64),
    "Pong": (on_workers, bridge_envs.pong, 32),
    "Straggler": (on_workers, bridge_envs.Straggler, 16),
    "CartPole": (in_process, bridge_envs.cartpole, 64),
    "ALE's Pong": (through_vector, ale_pong, 32),
    "EnvPool's Pong": (through_vector, envpool_pong, 32),
}


def main() -> None:
    warnings.simplefilter("ignore")
    last_columns = None
    for name in sys.argv[1:] or CASES:
        contestants, factory, num_envs = CASES[name]
        with contextlib.ExitStack() as stack:
            rates = race(contestants(stack, factory, num_envs), ROUNDS, SECONDS)
        if list(rates) != last_columns:
            print_heading(["Env", "Instances", *(last_columns := list(rates))], ["gymnasium", "envpool"])
        first, *others = rates.values()
        print_row(name, num_envs, short(first), *(f"{rate / first:.2f}" for rate in others))


if __name__ == "__main__":
    main()
