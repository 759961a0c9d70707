"""Worker processes: how they start, fail and end."""

import functools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest

import jaxenv
from jaxenv.bridges.host import pipes, runners, worker
from tests.bridges.gym_envs import Counter, Failing
from tests.helpers import child_environment, equal, idle, idle_policy, key, play, python


def run(envs, num_steps):
    return jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), num_steps)[1]


def assert_all_end(pids):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_workers_are_new_processes_without_jax_or_a_gpu(bridge, monkeypatch):
    envs = bridge(Counter, 5, num_workers=2, worker_environ={"COLOUR": "red"})
    pids = envs.call("evaluate", "os.getpid()")
    assert len({*pids, os.getpid()}) == 3
    facts = "'jax' in __import__('sys').modules, os.environ['CUDA_VISIBLE_DEVICES'], os.environ['COLOUR']"
    assert envs.call("evaluate", facts) == [(False, "", "red")] * 5

    jobs, submit = [], runners.Worker.submit
    monkeypatch.setattr(runners.Worker, "submit", lambda self, request: jobs.append(request) or submit(self, request))
    run(envs, 10)
    assert len(jobs) == 2 * (1 + 10)  # One message a worker for the reset, and for each step.
    envs.close()
    envs.close()
    assert_all_end(pids)


def test_the_default_keeps_small_cheap_batches_in_this_process(bridge):
    assert bridge("CartPole-v1", 8, num_workers=None).num_workers == 0
    assert bridge(Counter, 1, num_workers=None).num_workers == 1


@pytest.mark.parametrize(
    ("how", "message"), [("exit", "exit code 7"), ("segfault", "exit code -11"), ("hang", "timed out after 2 s")]
)
@pytest.mark.sampled
def test_a_lost_worker_is_named_with_its_cause(bridge, how, message):
    envs = bridge([Failing] * 3 + [lambda: Failing(how)], num_workers=2, timeout=2 if how == "hang" else None)
    pids = envs.call("evaluate", "os.getpid()")
    with pytest.raises(jaxenv.BridgeError, match=f"Worker 1 .*{message}.* at instance 3"):
        run(envs, 9)
    assert_all_end(pids)
    with pytest.raises(jaxenv.BridgeError, match=f"closed.*{message}.*max_restarts"):
        envs.reset(key())


def test_the_timeout_is_for_one_call_of_one_env(bridge):
    equal(play(bridge(Counter, 10, delay=0.25, num_workers=1, timeout=2), 1).obs, 1)


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.sampled
def test_the_timeout_holds_in_the_middle_of_a_message(bridge, size):
    envs = bridge(Counter, 1, num_workers=1, timeout=2)
    psutil.Process(*envs.call("evaluate", "os.getpid()")).suspend()
    with pytest.raises(jaxenv.BridgeError, match="timed out after 2 s"):
        envs.set_attr("goal", [np.zeros(size)])


def test_large_messages_pass_whole_in_both_directions(bridge):
    envs, values = bridge(Counter, 2, num_workers=2), list(np.arange(600_000.0).reshape(2, -1))
    envs.set_attr("goal", values)
    equal(envs.get_attr("goal"), values)


def test_messages_pass_in_the_way_that_windows_needs():
    reader, writer = multiprocessing.Pipe(duplex=False)
    receiver, sender = pipes.MessagePipe(reader, blocking=True), pipes.MessagePipe(writer, blocking=False)
    messages = [b"x" * 1_000_000, worker.STEPPED, worker.STOP]
    for message in messages:  # The first is more than the pipe holds, and nobody is reading yet.
        sender.send(message)
    assert [receiver.receive() for _ in messages] == messages
    sender.close()
    receiver.close()


def test_more_workers_than_fit_are_refused_before_any_starts(bridge, monkeypatch):
    monkeypatch.setattr(runners.Worker, "__init__", lambda *_: pytest.fail("A worker was started."))
    with pytest.raises(ValueError, match=r"num_workers must be at most \d+ here.*memory"):
        bridge(Counter, 200_000, num_workers=200_000)


FEW_FILES = """
import resource, jaxenv, pytest
from tests.bridges.gym_envs import Counter
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 60))
with jaxenv.from_gym(Counter, 3, num_workers=3) as envs:
    assert envs.get_attr("goal") == [1000] * 3
with pytest.raises(ValueError, match="open files, and this process may have 60"):
    jaxenv.from_gym(Counter, 20, num_workers=20)
"""


def test_the_soft_limit_on_open_files_is_raised_and_the_hard_one_is_stated(tmp_path):
    assert python(tmp_path, "-c", FEW_FILES).returncode == 0


def test_a_worker_leaves_sigterm_to_its_parent(bridge):
    envs = bridge(Counter, 1, num_workers=1)
    os.kill(*envs.call("evaluate", "os.getpid()"), signal.SIGTERM)
    equal(play(envs, 2).obs[:, 0, 0], [1, 2])


def test_failures_at_start_up(bridge):
    with pytest.raises(jaxenv.BridgeError, match=r"Worker 0 .*timed out.*start-up.*raise start_timeout"):
        bridge(lambda: time.sleep(600), 1, num_workers=1, start_timeout=1)
    with pytest.raises(ZeroDivisionError, match=r"Instance 1 raised .* start-up"):
        bridge([Counter, lambda: 1 / 0], num_workers=1)
    with pytest.raises(TypeError, match=r"cannot pass between processes.*num_workers=0"):
        bridge(functools.partial(Counter, threading.Lock()), 1, num_workers=1)


@pytest.mark.parametrize(
    ("how", "num_workers", "lost"), [("raise", 0, [3]), ("raise", 2, [3]), ("exit", 2, [2, 3]), ("hang", 2, [2, 3])]
)
@pytest.mark.sampled
def test_a_restart_truncates_the_lost_episodes(bridge, tmp_path, caplog, how, num_workers, lost):
    factories = [Failing] * 3 + [lambda: Failing(how, tmp_path / "done")]
    envs = bridge(factories, num_workers=num_workers, max_restarts=1, timeout=2 if how == "hang" else 60)
    envs.set_attr("goal", 99)
    traj, expected = run(envs, 8), np.zeros((8, 4), bool)
    expected[4, lost] = True
    equal(traj.truncated, expected)
    equal(traj.info["restarted"], expected)
    equal(traj.reward, ~expected)
    equal(traj.obs[:, 3, 0], [0, 1, 2, 3, 4, 0, 1, 2])
    equal(traj.next_obs[:, 3, 0], [1, 2, 3, 4, 4, 1, 2, 3])
    equal(traj.obs[:, 0, 0], range(8))
    assert envs.get_attr("goal") == [99] * 4
    assert "Restart 1 of 1" in caplog.text


def test_restarts_are_capped(bridge):
    with pytest.raises(KeyError, match=r"All 2 restarts .* used up.*gearbox"):
        run(bridge(Failing, 1, how="raise", max_restarts=2), 20)


def test_an_id_registered_only_here(bridge):
    class Local(Counter):
        pass

    gymnasium.register("OnlyHere-v0", Local, max_episode_steps=2, kwargs={"goal": 5})
    envs = bridge("OnlyHere-v0", 2, num_workers=2)
    del gymnasium.registry["OnlyHere-v0"]
    assert envs.step(envs.reset(key())[0], idle(envs))[1].obs[0] == 1
    assert envs.get_attr("goal") == [5, 5]


UNGUARDED = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import gymnasium, jax, jax.numpy as jnp, numpy as np, jaxenv
print("started")

class Wide(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(-1, 1, (100_000,))
    def reset(self, seed=None, options=None): return np.zeros(1), {}
    def step(self, action): return np.zeros(1), action[-1], False, False, {}

gymnasium.register("Wide-v0", "__main__:Wide")
for path in "01":
    os.environ["JAXENV_PUBLIC_CALLBACK"] = path
    envs = jaxenv.from_gym("Wide-v0", 2, num_workers=2)
    step, state = jax.jit(envs.step), envs.reset(jax.random.key(0))[0]
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, x: jnp.sin(x), x) * 0 + 1)
    for _ in range(3):
        state, ts = step(state, slow(jnp.ones((2, 100_000))))  # Its input is still being computed.
    print(ts.episode_return)
"""


@pytest.mark.parametrize("as_file", [True, False], ids=["script", "cell"])
@pytest.mark.every_jax
@pytest.mark.slow
def test_a_class_in_an_unguarded_main_module_on_one_core_without_close(tmp_path, as_file):
    (tmp_path / "script.py").write_text(UNGUARDED)
    result = python(tmp_path, "-W", "error", *(["script.py"] if as_file else ["-c", UNGUARDED]))
    assert (result.stdout, result.stderr) == ("started\n[3. 3.]\n[3. 3.]\n", "")


ENDLESS = """
import sys, jax, jax.numpy as jnp, jaxenv
from tests.bridges.gym_envs import Failing

class Announcing(Failing):
    def step(self, action):
        if self.steps_ever == 4:
            print("stepping", flush=True)
        return super().step(action)

how = sys.argv[1]
envs = jaxenv.from_gym([Failing, lambda: Announcing(how)], num_workers=2, timeout=None)
print(*envs.call("evaluate", "__import__('os').getpid()"), flush=True)

def step(_, carry):
    weights = jnp.sin(carry[1])  # Enough work to move the callbacks off the main thread.
    return envs.step(carry[0], (weights[:2] > 9).astype(int))[0], weights

from jaxenv.runtime.termination import sigterm_as_interrupt
with sigterm_as_interrupt():
    start = envs.reset(jax.random.key(0))[0], jnp.ones(int(sys.argv[2]))
    jax.block_until_ready(jax.lax.fori_loop(0, 10**9, step, start))
"""


@pytest.mark.parametrize(
    ("how", "work", "number"),
    [
        ("", 2, signal.SIGINT),
        ("", 500_000, signal.SIGINT),
        ("", 500_000, signal.SIGTERM),
        ("hang", 2, signal.SIGINT),
        ("hang", 2, signal.SIGKILL),
    ],
)
@pytest.mark.sampled
def test_a_signal_mid_scan_leaves_nothing_behind(tmp_path, how, work, number):
    command, shared = [sys.executable, "-c", ENDLESS, how, str(work)], set(os.listdir("/dev/shm"))
    with subprocess.Popen(command, env=child_environment(tmp_path), stdout=subprocess.PIPE, text=True) as parent:
        try:
            pids = list(map(int, parent.stdout.readline().split()))
            assert parent.stdout.readline() == "stepping\n"
            parent.send_signal(number)
            assert parent.wait(30) != 0
        finally:
            parent.kill()
    assert_all_end(pids)
    assert set(os.listdir("/dev/shm")) <= shared
