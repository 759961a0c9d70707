"""Two processes on one machine, with a core each, as a stand-in for two machines. They talk over loopback.

    python multi_process.py

It times rollouts in one process and in two, and then has the two train one policy.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time

NUM_ENVS_A_PROCESS, NUM_STEPS = 1024, 200


def rollout_rate(env_id, repeats):
    """Env steps a second, over all processes."""
    import jax

    import jaxenv

    envs = jaxenv.make_vec(env_id, NUM_ENVS_A_PROCESS * jax.process_count(), devices=jax.devices())

    def policy(key, obs):
        return envs.action_space.sample(key, envs.num_envs)

    @jax.jit
    def collect(state, key):
        state, traj = jaxenv.rollout(envs, state, policy, key, NUM_STEPS)
        return state, traj.reward.mean()  # Over all processes, so each waits for the other.

    state, seconds = envs.reset(jax.random.key(0))[0], []
    for seed in range(repeats):
        began = time.perf_counter()
        state, _ = jax.block_until_ready(collect(state, jax.random.key(seed)))
        seconds.append(time.perf_counter() - began)
    return envs.num_envs * NUM_STEPS / statistics.median(seconds)


def member(arguments, coordinator, count, index):
    """What each process runs. On several machines, this is all there is to it."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[index % len(cores)]})
    import jaxenv

    jaxenv.configure(cpu_devices=1, coordinator=coordinator, num_processes=count, process_index=index)
    results = {"rate": rollout_rate(arguments.env, 3 if arguments.short else 21)}
    if count > 1:
        import optax

        from jaxenv.training import train, tuned_config

        config = tuned_config(arguments.env).replace(total_steps=50_000 if arguments.short else 2_000_000)
        run = train(arguments.env, config)
        results["return"] = run.evaluate(20).returns.mean().item()
        results["norm"] = optax.tree.norm(run.policy.weights).item()
    print(json.dumps(results))


def launch(count):
    """Start the processes, and return each one's results."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, *sys.argv, "--member", coordinator, str(count)]
    members = [subprocess.Popen([*command, str(index)], stdout=subprocess.PIPE, text=True) for index in range(count)]
    outputs = [each.communicate()[0] for each in members]
    if any(each.returncode for each in members):
        sys.exit("A process failed. Its error is above.")
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--short", action="store_true", help="only show that it works")
    parser.add_argument("--member", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.member:
        member(arguments, arguments.member[0], *map(int, arguments.member[1:]))
        return
    (one,), (two, other) = launch(1), launch(2)
    print(f"Rollouts: {one['rate']:,.0f} steps/s in one process, and {two['rate']:,.0f} in two.")
    print(f"The rate against one process on one core is {two['rate'] / one['rate']:.2f}.")
    print(f"Return: {two['return']:.1f}; norm of each process's weights: {two['norm']:.7f} and {other['norm']:.7f}")


if __name__ == "__main__":
    main()
