import contextlib

import pytest

from jaxenv.catalog.resolve import resolve
from jaxenv.cli.main import main
from jaxenv.training import train, tuned_config
from jaxenv.training.config import num_iterations
from jaxenv.training.hardware import Hardware, this_hardware
from jaxenv.training.preparation import prepare
from jaxenv.training.runs.experiment import Experiment
from jaxenv.training.tuned import is_built_in, recipe_for, scaled_to
from tests.helpers import BUILT_IN_IDS

LAPTOP, SERVER = Hardware(False, 8), Hardware(False, 64)
T4, H100, TPUS = Hardware(True, 1, 40), Hardware(True, 1, 132), Hardware(True, 8)


@pytest.fixture
def use(monkeypatch):
    """Has runs sized for other hardware."""
    return lambda hardware: monkeypatch.setattr("jaxenv.training.sizes.this_hardware", lambda: hardware)


def spec_of(env_id="CartPole-v1", config=None, **options):
    options = dict.fromkeys(["num_envs", "parameters", "seed", "num_seeds", "earlier"]) | options
    with contextlib.ExitStack() as cleanup:
        return prepare(env_id, config, cleanup=cleanup, **options)[1]


def learning(config, num_envs):
    """The iterations, the rollouts' length, an iteration's gradient steps, their rows and their step size."""
    steps, rows = config.num_epochs * config.num_minibatches, num_envs * config.num_steps / config.num_minibatches
    return num_iterations(config, num_envs), config.num_steps, steps, rows, config.learning_rate


@pytest.mark.parametrize("env_id", BUILT_IN_IDS)
def test_an_accelerator_gets_thousands_of_instances_unless_the_run_is_too_short_for_them(env_id):
    cpu, accelerator = (recipe_for(resolve(env_id, {}), each) for each in (False, True))
    assert accelerator.num_envs_for(tuned_config(env_id, accelerator=True)) == 2048
    assert accelerator.num_envs_for(tuned_config(env_id)) == cpu.num_envs_for(accelerator.config) == cpu.cpu_num_envs


@pytest.mark.parametrize("env_id", BUILT_IN_IDS)
def test_larger_hardware_changes_nothing_but_the_freshness_of_the_data(env_id):
    task = resolve(env_id, {})
    assert is_built_in(task)
    on_a_cpu = tuned_config(env_id), recipe_for(task).cpu_num_envs
    on_a_card = tuned_config(env_id, accelerator=True), 2048
    assert scaled_to(LAPTOP, task) == on_a_cpu
    assert scaled_to(TPUS, task) == on_a_card
    assert (scaled_to(T4, task) == on_a_card) == (on_a_cpu[0].num_epochs > 2)  # Two epochs need less room.
    for hardware, small in [(Hardware(False, 128), on_a_cpu), (H100, on_a_card)]:
        config, num_envs = scaled_to(hardware, task)
        assert (num_envs, config.num_epochs) == (small[0].num_epochs * small[1], 1)
        assert learning(config, num_envs) == learning(*small)


@pytest.mark.parametrize(
    ("hardware", "num_seeds", "num_envs", "num_devices"),
    [
        (Hardware(False, 4), 1, 64, 4),
        (Hardware(True, 4, 132), 1, 8192, 1),
        (Hardware(True, 4, 132), 4, 8192, 2),
        (Hardware(True, 4, 40), 1, 8192, 2),
        (Hardware(True, 4), 1, 2048, 4),
        (H100, 3, 2048, 1),
    ],
)
def test_a_run_takes_the_instances_and_devices_that_it_can_use(use, hardware, num_seeds, num_envs, num_devices):
    use(hardware)
    spec = spec_of(num_seeds=num_seeds)
    assert (spec.num_envs, spec.num_devices) == (num_envs, num_devices)


def test_the_default_instances_divide_into_minibatches_on_an_odd_number_of_cores(use):
    use(Hardware(False, 3))
    spec = spec_of("SimpleSpread-v4")  # Its 25 steps of 129 worlds would not.
    assert (spec.num_envs, spec.num_devices) == (3 * 128, 2)


def test_this_hardware_is_the_tests_four_cpu_devices():
    assert this_hardware() == Hardware(False, 4)


def test_what_the_caller_sets_is_not_scaled(use):
    use(SERVER)
    tuned, sweep = tuned_config("CartPole-v1"), Experiment().changed(sweep={"gamma": [0.9, 0.99]})
    assert spec_of().num_envs == 256
    for options in [{"config": tuned}, {"num_envs": 64}, {"network": "gru"}, {"experiment": sweep}]:
        spec = spec_of(**options)
        assert (spec.config, spec.num_envs) == (tuned, 64)


def test_other_envs_are_not_scaled(use):
    use(SERVER)
    assert spec_of("tests.helpers:Counter").num_envs == 64
    assert not is_built_in(resolve("CartPole-v1", {}, bridged=True))


@pytest.mark.parametrize(("first", "then"), [(SERVER, LAPTOP), (LAPTOP, H100), (H100, SERVER)])
def test_a_resumed_run_keeps_its_sizes(use, first, then):
    use(first)
    earlier = spec_of()
    use(then)
    resumed = spec_of(earlier=earlier)
    assert (resumed.config, resumed.num_envs) == (earlier.config, earlier.num_envs)


@pytest.mark.parametrize(("options", "expected"), [("", 256), ("--gamma 0.9", 64), ("--tuned-for cpu", 64)])
def test_the_command_scales_unless_it_is_given_settings(use, monkeypatch, tmp_path, options, expected):
    specs = []

    def note(env_id, config, num_envs, **_):
        specs.append(spec_of(env_id, config, num_envs=num_envs))

    use(SERVER)
    monkeypatch.setattr("jaxenv.cli.train.train", note)
    assert main(["train", "CartPole-v1", "--run-dir", str(tmp_path), "--episodes", "0", *options.split()]) == 0
    assert specs[0].num_envs == expected


@pytest.mark.slow
@pytest.mark.parametrize(("hardware", "num_envs"), [(SERVER, 256), (T4, 2048)], ids=["64 cores", "T4"])
def test_the_defaults_of_other_hardware_learn_cartpole(use, hardware, num_envs):
    use(hardware)
    run = train("CartPole-v1", progress=False)
    assert run._spec.num_envs == num_envs
    assert run.evaluate().returns.mean() == 500
