"""The share of a step's time that is spent in kernels, for 2,048 instances on one core: `kernel_share.py [ID...]`.

It is from XLA's own profile of a scan over random actions, which are drawn beforehand. It needs Linux.
"""

import collections
import statistics
import sys
import tempfile
import warnings
from pathlib import Path

import jax
from common import hold_to_one_core, print_heading, print_row
from cores import IDS

import jaxenv

NUM_ENVS, NUM_STEPS = 2048, 50


def share_in(trace: Path) -> float:
    nanoseconds: collections.Counter[bool] = collections.Counter()
    for plane in jax.profiler.ProfileData.from_file(str(trace)).planes:
        for event in (event for line in plane.lines for event in line.events):
            holds_others = event.name.startswith(("while", "cond", "call"))
            if "hlo_op" in dict(event.stats) and not holds_others:
                nanoseconds[event.name.startswith("ffi_call")] += event.duration_ns
    return nanoseconds[True] / nanoseconds.total()


def measure(env_id: str) -> float:
    envs, key, shares = jaxenv.make_vec(env_id, NUM_ENVS), jax.random.key(0), []
    actions = jax.vmap(lambda key: envs.action_space.sample(key, NUM_ENVS))(jax.random.split(key, NUM_STEPS))

    def step(state: object, actions: jax.Array) -> object:
        state, ts = envs.step(state, actions)
        return state, (ts.reward, ts.done)

    play, state = jax.jit(lambda state, actions: jax.lax.scan(step, state, actions)), envs.reset(key)[0]
    for _ in range(8):  # The first three are to warm up.
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder):
                state, _ = jax.block_until_ready(play(state, actions))
            shares.append(share_in(next(Path(folder).rglob("*.xplane.pb"))))
    return statistics.median(shares[3:])


if __name__ == "__main__":
    hold_to_one_core()
    warnings.simplefilter("ignore", DeprecationWarning)  # The profiler's own.
    print_heading(["Env", "Share in kernels"])
    for env_id in sys.argv[1:] or IDS:
        print_row(env_id, f"{measure(env_id):.1%}")
