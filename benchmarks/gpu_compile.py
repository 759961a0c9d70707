"""Compile each env's rollout, and one PPO iteration, for an NVIDIA T4: `gpu_compile.py [ID...]`. Nothing is run.

It needs no GPU, only JAX's CUDA plugin: `pip install "jax[cuda13]"`.
"""

import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from common import NUM_ENVS, print_heading, print_row
from jax.experimental import topologies

import jaxenv
from jaxenv.training import ppo, tuned_config

T4_LIMITS = {
    "core_count": 40,
    "fpus_per_core": 64,
    "clock_rate_ghz": 1.59,
    "device_memory_size": 16 * 10**9,
    "memory_bandwidth": 320 * 10**9,
    "l2_cache_size": 4 << 20,
    "max_blocks_per_multiprocessor": 16,
    "threads_per_warp": 32,
    **dict.fromkeys(["threads_per_block_limit", "threads_per_core_limit"], 1024),
    **{f"thread_dim_limit_{axis}": limit for axis, limit in zip("xyz", (1024, 1024, 64), strict=True)},
    **{f"block_dim_limit_{axis}": limit for axis, limit in zip("xyz", (2**31 - 1, 65535, 65535), strict=True)},
    **dict.fromkeys(["registers_per_core_limit", "registers_per_block_limit"], 65536),
    **dict.fromkeys(["shared_memory_per_block_optin", "shared_memory_per_core"], 65536),
    "shared_memory_per_block": 49152,
}


def t4() -> jax.NamedSharding:
    limits = " ".join(f"{name}: {value}" for name, value in T4_LIMITS.items())
    target = f"gpu_device_info {{ cuda_compute_capability {{ major: 7 minor: 5 }} {limits} }}"
    target += ' platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 } device_description_str: "Tesla T4"'
    devices = topologies.get_topology_desc("t4", "cuda", target_config=target, topology="1x1x1").devices
    return jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "gpu"), jax.P())


def report(name: str, start: Callable[[jax.Array], Any], program: Callable[[Any], Any]) -> None:
    state = jax.eval_shape(start, jax.random.key(0))
    began = time.perf_counter()
    text = jax.jit(program, in_shardings=t4()).lower(state).compile().as_text()
    print_row(name, f"{time.perf_counter() - began:.0f}", text.count(" fusion("), text.count(" while("))


def report_rollout(env_id: str) -> None:
    envs = jaxenv.make_vec(env_id, NUM_ENVS)

    def policy(key: jax.Array, obs: Any) -> Any:
        return envs.action_space.sample(key, NUM_ENVS)

    report(env_id, envs.reset, lambda start: jaxenv.rollout(envs, start[0], policy, jax.random.key(0), 32))


if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"  # Tuning would need the card.
    jax.config.update("jax_platforms", "cpu")
    print_heading(["Program", "Compile, s", "Fused kernels", "Loops"])
    for each in sys.argv[1:] or jaxenv.env_ids():
        report_rollout(each)
    task = jaxenv.make_vec("CartPole-v1", NUM_ENVS), tuned_config("CartPole-v1")
    report("PPO on CartPole-v1", functools.partial(ppo.start, *task), functools.partial(ppo.iterate, *task))
