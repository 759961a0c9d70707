import itertools
import signal
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.realtime import Sampler
from tests.helpers import Counter, Noisy, child_environment, equal, key, wait_until
from tests.loops.test_profile import Instant


def constant(weights, key, obs):
    return jnp.full((len(obs), 1), weights)


def sampler(envs=None, policy=constant, **options):
    return Sampler(envs or jaxenv.vectorize(Noisy(), 2), policy, key(), 4, **{"weights": 0.0, **options})


@pytest.mark.parametrize("kind", ["native", "sharded", "bridged", "paced"])
def test_trajectories_join_up(kind):
    def remembering(key, carry, obs):
        return carry + 1, jnp.zeros(2, int), carry

    envs = jaxenv.vectorize(Counter(), 2, devices=jax.devices()[:2] if kind == "sharded" else None)
    if kind == "bridged":
        envs = jaxenv.from_gym(Instant, 2, num_workers=0, max_episode_steps=3)
    with envs, Sampler(envs, remembering, key(), 4, carry=jnp.zeros(2), rate=500 if kind == "paced" else None) as feed:
        batches = list(itertools.islice(feed, 3))
    assert [batch.number for batch in batches] == [0, 1, 2]
    equal(np.concatenate([batch.traj.episode_length[:, 0] for batch in batches]), [1, 2, 3] * 4)
    equal(np.concatenate([batch.traj.extras[:, 0] for batch in batches]), [0, 1, 2] * 4)


def test_a_carry_may_hold_keys():
    def drawing(key, carry, obs):
        return carry, jnp.zeros(2, int), jax.random.key_data(carry)

    keys = jax.random.split(key(), 2)
    with Sampler(jaxenv.vectorize(Counter(), 2), drawing, key(), 1, carry=keys) as feed:
        equal(feed.get().traj.extras[0], jax.random.key_data(keys))


def test_a_rate_holds_it_back():
    with sampler(rate=1, when_full="drop_oldest") as feed:
        assert feed.get(timeout=0.2) is None  # Unpaced, it would make hundreds.


@pytest.mark.parametrize("max_lag", [None, 0, 1])
def test_each_trajectory_names_its_weights_and_none_compiles(max_lag):
    chex.clear_trace_counter()
    with sampler(policy=chex.assert_max_traces(constant, 1), max_lag=max_lag, queue_size=3) as feed:
        for version, batch in enumerate(itertools.islice(feed, 8)):
            equal(batch.traj.action, batch.version)
            assert batch.lag == version - batch.version <= (3 if max_lag is None else max_lag)
            wait_until(lambda: len(feed._queue) == 3)
            weights = jnp.asarray(version + 1.0)
            assert feed.publish(weights) == version + 1
            weights.delete()  # As donating it would.
    assert feed.num_dropped == 0
    assert (feed.num_stale > 0) == (max_lag is not None)


def test_drops_are_counted_and_reported(caplog):
    with sampler(when_full="drop_oldest") as feed:
        wait_until(lambda: feed.num_dropped >= 3)
    assert [batch.number for batch in feed] == [feed.num_dropped, feed.num_dropped + 1]
    assert "from a full queue" in caplog.text


def test_draining_gives_the_last_batches_and_then_the_samplers_error():
    class FailsLater(Instant):
        steps = itertools.count()

        def step(self, action):
            if next(self.steps) == 6:  # In the second batch.
                raise KeyError("the engine seized")
            return super().step(action)

    with jaxenv.from_gym(FailsLater, 1, num_workers=0) as envs:
        feed = Sampler(envs, lambda key, obs: jnp.zeros(1, int), key(), 4)
        feed._thread.join()
        assert [batch.number for batch in feed.drain()] == [0]
        with pytest.raises(jaxenv.BridgeError, match="seized"):
            feed.drain()
        assert feed.get(timeout=np.inf) is None
        with pytest.raises(ValueError, match="timeout must be a number"):
            feed.get(timeout=np.nan)
        feed.close()


def test_an_error_on_either_side_reaches_the_other():
    class Failing(Instant):
        def step(self, action):
            raise KeyError("the engine seized")

    with jaxenv.from_gym(Failing, 1, num_workers=0) as envs, pytest.raises(jaxenv.BridgeError, match="seized"):
        list(Sampler(envs, lambda key, obs: jnp.zeros(1, int), key(), 4))
    with pytest.raises(TypeError, match=r"was float32\[\], and is float32\[2\]"), sampler() as feed:
        feed.publish(jnp.zeros(2))
    assert not feed.is_open
    assert not feed._thread.is_alive()
    with pytest.raises(ValueError, match="'wait' or 'drop_oldest'"):
        sampler(when_full="drop")


SCRIPT = """
import jax, jaxenv
from jaxenv.realtime import Logger, Sampler

logged = 0
envs = jaxenv.make_vec("FrozenLake-v1", 2)
try:
    with Logger(csv="log.csv") as logger, Sampler(envs, lambda key, obs: obs % 4, jax.random.key(0), 4) as sampler:
        for batch in sampler:
            logger.log(batch.number, {"reward": batch.traj.reward.sum()})
            logged += 1
            if logged == 50:
                print("running", flush=True)
finally:
    print(logged)
"""


def test_ctrl_c_stops_both_with_the_log_complete(tmp_path):
    options = {"cwd": tmp_path, "env": child_environment(tmp_path), "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, **options) as child:
        assert child.stdout.readline() == "running\n"
        child.send_signal(signal.SIGINT)
        logged = int(child.communicate(timeout=120)[0])
    assert child.returncode == -signal.SIGINT
    steps = np.loadtxt(tmp_path / "log.csv", delimiter=",", skiprows=1)[:, 0]
    equal(steps, range(len(steps)))
    assert len(steps) in (logged, logged + 1)
