"""A run that is told to stop, or cannot go on, says so and loses nothing."""

import signal
import socket
import sys

import gymnasium
import pytest

import jaxenv
from jaxenv.cli.main import main
from jaxenv.realtime.logger import Logger
from jaxenv.runtime.termination import sigterm_as_interrupt
from jaxenv.training import PPOConfig, load, train
from jaxenv.training.runs import checkpoint
from jaxenv.training.runs.history import History
from tests.helpers import python

JOINED = """
import signal, sys, jaxenv
jaxenv.configure(cpu_devices=1, coordinator=sys.argv[1], num_processes=1, process_index=0)
signal.raise_signal(signal.SIGTERM)
"""

TOO_LARGE = """
import resource, jax, psutil, pytest
from jaxenv.training import PPOConfig
from jaxenv.training import train
jax.numpy.zeros(2).block_until_ready()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (4 << 30),) * 2)
with pytest.raises(MemoryError, match="Lower hidden_sizes"):
    train("CartPole-v1", PPOConfig(hidden_sizes=(100_000, 100_000)), progress=False)
"""


def before_each_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: (action(*args), original(*args))[1])


def terminate():
    assert callable(signal.getsignal(signal.SIGTERM))  # Or the signal would end the tests.
    signal.raise_signal(signal.SIGTERM)


def test_sigterm_writes_a_checkpoint_even_if_it_comes_twice_and_ends_the_log(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxenv.cli.main.configure", lambda **_: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before_each_call(monkeypatch, History, "append", lambda history, _: len(history) == 2 and terminate())
    before_each_call(monkeypatch, checkpoint, "write", lambda folder, _: folder.name == "2" and terminate())
    before_each_call(monkeypatch, Logger, "close", lambda log: log._writer.terminate())
    line = "train tests.helpers:Counter --num-envs 2 --hidden-sizes --run-dir"
    assert main([*line.split(), str(tmp_path)]) == 143
    assert capsys.readouterr().err.endswith(f"Go on with: jaxenv train tests.helpers:Counter --resume {tmp_path}\n")
    assert len(load(tmp_path).metrics["entropy"]) == 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


class Breaks(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps > 10:
            raise OSError("The simulator has gone.")
        return super().step(action)


def test_an_env_that_fails_costs_only_its_iteration_and_another_cannot_go_on_with_the_run(tmp_path):
    config = PPOConfig(total_steps=80, num_steps=4, num_minibatches=1, hidden_sizes=(4,))
    options = {"run_dir": tmp_path, "progress": False}
    envs = jaxenv.from_gym(lambda: Breaks(gymnasium.make("CartPole-v1")), 2, num_workers=0)
    with envs, pytest.raises(jaxenv.BridgeError, match="has gone"):
        train(envs, config, **options)
    assert len(load(tmp_path).metrics["entropy"]) == 2
    with jaxenv.from_gym("Acrobot-v1", 2, num_workers=0) as other, pytest.raises(ValueError, match=r"envs\.name"):
        train(other, config, resume=True, **options)


def test_a_programs_own_handler_is_left_in_place():
    caught = []
    signal.signal(signal.SIGTERM, lambda number, _: caught.append(number))
    try:
        with sigterm_as_interrupt():
            terminate()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert caught == [signal.SIGTERM]


def test_joining_other_processes_does_not_swallow_sigterm(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    assert python(tmp_path, "-c", JOINED, address, check=False).returncode == -signal.SIGTERM


@pytest.mark.slow
def test_an_allocation_that_fails_is_an_error(tmp_path):
    assert python(tmp_path, "-c", TOO_LARGE).returncode == 0
