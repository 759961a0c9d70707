"""Run this in a network namespace that has only loopback, as `.ci/run` does: Ray probes the network."""

import socket

import ray

from tests.helpers import run_export_snippet


def test_ppo_samples_and_trains_through_the_vector_entry_point(monkeypatch):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        algorithm = run_export_snippet("rllib")["algorithm"]
        kinds = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: type(runner.env.unwrapped).__name__, local_env_runner=False
        )
        assert kinds == ["GymnasiumVector"]
        results = [algorithm.train()["env_runners"] for _ in range(5)]
    finally:
        ray.shutdown()
    # Each step pays 1, so a dummy reset step in an episode would show.
    assert all(result["episode_return_mean"] == result["episode_len_mean"] for result in results)
    assert results[-1]["episode_return_mean"] > 1.5 * results[0]["episode_return_mean"]
