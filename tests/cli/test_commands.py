import re
import signal
import subprocess
import sys
import time

import chex
import pytest

from jaxenv.cli.main import main
from jaxenv.training import load
from tests.helpers import BUILT_IN_IDS, ROOT, child_environment, python

FAULTY_ENV = """
from tests.helpers import Counter

class Leaky(Counter):
    def step(self, key, state, action):
        return super().step(key, state if action else state, action)

class Broken(Counter):
    def reset(self, key):
        return 1 / 0
"""


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process. Returns its exit code and the lines of its two outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    (tmp_path / "faulty.py").write_text(FAULTY_ENV)

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as exit:
            code = exit.code
        output = capsys.readouterr()
        return code, output.out.splitlines(), output.err.splitlines()

    return run


@pytest.mark.slow
def test_an_id_behind_its_module_trains_and_is_scored_in_another_process(tmp_path):
    (tmp_path / "mine.py").write_text("import jaxenv\njaxenv.register('Mine-v0', 'tests.helpers:Counter', goal=2.0)")
    python(tmp_path, "-m", "jaxenv", "train", "mine:Mine-v0", "--total-steps", 1, "--run-dir", "run")
    assert score(python(tmp_path, "-m", "jaxenv", "eval", "run", "--env", "mine:Mine-v0").stdout.splitlines()[-1]) == 2


def score(line):
    return float(re.fullmatch(r"Evaluated return.*: (\S+) \+/- \S+ \(.*\)", line)[1])


@pytest.mark.slow
def test_the_readmes_command_solves_cartpole_here_and_in_gymnasium(tmp_path, command):
    result = python(tmp_path, "-W", "error::DeprecationWarning", "-m", "jaxenv", "train", "CartPole-v1")
    assert score(result.stdout.splitlines()[-1]) >= 475
    assert [line.split()[0][-1] for line in result.stderr.splitlines()] == ["%"] * 10  # Progress, and nothing else.
    assert command("eval runs/CartPole-v1-1")[1][-1] == result.stdout.splitlines()[-1]
    assert score(command("eval runs/CartPole-v1-1 --gymnasium --episodes 10")[1][-1]) >= 475


@pytest.mark.slow
def test_a_run_that_is_interrupted_and_then_killed_ends_as_an_unbroken_one(tmp_path):
    line = "-m jaxenv train Blackjack-v1 --total-steps 6e5 --num-envs 16 --num-steps 32 --hidden-sizes 8 --run-dir"

    def stop(arguments, stop_signal, rows):
        metrics, deadline = tmp_path / "broken/metrics.csv", time.monotonic() + 300
        with subprocess.Popen(
            [sys.executable, *arguments.split()], cwd=tmp_path, env=child_environment(tmp_path), stderr=subprocess.PIPE
        ) as process:
            while not metrics.exists() or metrics.read_text().count("\n") < rows:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.005)
            process.send_signal(stop_signal)
            return process.wait(), process.stderr.read().decode().splitlines()

    code, errors = stop(f"{line} broken", signal.SIGINT, 50)
    assert (code, errors[-1]) == (130, "jaxenv: stopped. Go on with: jaxenv train --resume broken")
    rows = len(load(tmp_path / "broken").metrics["entropy"])
    assert (
        stop("-m jaxenv train --resume broken --checkpoint-seconds 0", signal.SIGKILL, rows + 6)[0] == -signal.SIGKILL
    )
    resumed = python(tmp_path, *["-m", "jaxenv", "train", "--resume", "broken"])
    unbroken = python(tmp_path, *line.split(), "unbroken")
    assert resumed.stdout.splitlines()[-1] == unbroken.stdout.splitlines()[-1]
    chex.assert_trees_all_equal(load(tmp_path / "broken").policy, load(tmp_path / "unbroken").policy)


@pytest.mark.slow
def test_train_takes_a_class_settings_and_several_seeds(command, tmp_path):
    (tmp_path / "runs/tests.helpers-Counter-1").mkdir(parents=True)
    code, lines, _ = command(
        "train tests.helpers:Counter --set goal=2 --total-steps 1 --seed 5 --num-seeds 2 --no-normalize-rewards"
    )
    assert (code, lines[1:3]) == (0, ["Seed 5: 2.00 +/- 0.00", "Seed 6: 2.00 +/- 0.00"])
    assert not load(tmp_path / "runs/tests.helpers-Counter-2").config.normalize_rewards
    assert "Gymnasium" in command("eval runs/tests.helpers-Counter-2 --gymnasium")[2][0]


NETWORK = """
from flax import linen as nn

class Small(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(2)(obs), nn.Dense(1)(obs)
"""


def test_a_sweep_of_an_own_network_is_scored_at_its_best(command, tmp_path):
    (tmp_path / "small.py").write_text(NETWORK)
    line = "train tests.helpers:Counter --set goal=2 --total-steps 1 --network small:Small --sweep gamma=0.5,0.9"
    code, lines, _ = command(f"{line} --eval-every 1 --tuned-for cpu --run-dir run")
    assert (code, [score(line) for line in lines[1:]]) == (0, [2, 2])
    assert "with gamma=0.9" in lines[-1]
    assert "holds no code" in command("eval run")[2][0]
    assert score(command("eval run --best --network small:Small")[1][-1]) == 2
    assert "given twice" in command(f"{line} --gamma 0.1")[2][0]


def test_list(command):
    _, *lines = command("list")[1]
    assert [line.split()[0] for line in lines[: len(BUILT_IN_IDS)]] == BUILT_IN_IDS
    assert " ".join(lines[len(BUILT_IN_IDS) :]).partition(": ")[2].count(", ") + 1 == 57


@pytest.mark.slow
def test_bench(command):
    code, lines, _ = command("bench CartPole-v1 --num-envs 6")
    assert (code, lines[0]) == (0, "CartPole-v1: 6 instances on 3 x cpu")
    assert re.fullmatch(r"@jaxenv.kernel on its step would give it \d+\.\d\d times this speed.", lines[-2])
    assert re.fullmatch(r"[1-9][\d,]* steps/s", lines[-1])


@pytest.mark.slow
def test_bench_takes_fewer_instances_of_an_env_with_large_observations(command):
    code, lines, _ = command("bench ALE/Pong-v5 --devices 3")
    assert (code, lines[0]) == (0, "ALE/Pong-v5: 249 instances on 3 x cpu")


def test_check(command):
    lines = ["Its step would be one kernel with @jaxenv.kernel on it.", "tests.helpers:Noisy passes every check."]
    assert command("check tests.helpers:Noisy") == (0, lines, [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: command"),
        ("trian", "invalid choice"),
        ("train", "Name an env"),
        ("train Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("train Pendulum-v1 --set dtt=0.1", "Did you mean 'dt'"),
        ("train Pendulum-v1 --set g=9,81", "g must be of type float"),
        ("train Pendulum-v1 --set g", "not NAME=VALUE"),
        ("train Pendulum-v1 --total-step 5", "Did you mean '--total-steps'"),
        ("train Pendulum-v1 --total-steps 1.5", "not a whole number"),
        ("train Pendulum-v1 --learning-rate nan", "must be a positive number"),
        ("train Pendulum-v1 --num-steps 1e10", "GB"),
        ("train Pendulum-v1 --run-dir .", "not empty"),
        ("train --resume nowhere", "not a run folder"),
        ("train Pendulum-v1 --run-dir store://bucket/run", "is a URL"),
        ("play Pendulum-v1 --record gs://bucket/game", "is a URL"),
        ("eval nowhere", "not a run folder"),
        ("bench CartPole-v1 --num-envs 7 --devices 2", "does not divide"),
        ("bench CartPole-v1 --num-envs 1e12", "GB"),
        ("bench CartPole-v1 --devices 99", "from 1 to 4"),
        ("check faulty:Leaky", r"Python branching.*faulty.py:6"),
        ("check faulty:Broken", "ZeroDivisionError.*--traceback"),
        (f"play Acrobot-v1 --policy {ROOT}/tests/training/format_1", "policy is for CartPole-v1"),
        ("check missing:Env", "No module named 'missing'"),
        ("bench Hopper-v5 --set num_workers=2", "give the id 'gymnasium:Hopper-v5'"),
    ],
)
@pytest.mark.sampled
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(command, tmp_path, line, message):
    code, _, errors = command(line)
    assert code != 0
    assert len(errors) == 1
    assert re.match(f"jaxenv: error: .*{message}", errors[0])
    assert not (tmp_path / "runs").exists()


def test_the_traceback_is_there_on_request(command):
    with pytest.raises(ZeroDivisionError):
        command("check faulty:Broken --traceback")
