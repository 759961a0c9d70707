import csv
import json
import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial
from PIL import Image

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.cli.main import main
from jaxenv.training import PPOConfig, load, train
from jaxenv.training.runs import best, curves
from jaxenv.training.runs.comparison import Comparison
from jaxenv.training.runs.curves import summary
from tests.helpers import Noisy, close, compilations, counters, equal, idle_policy, key

SHORT = PPOConfig(total_steps=6 * 64, num_steps=4, num_minibatches=2, hidden_sizes=(4,), learning_rate=0.01)
DIAL = f"{__name__}:Dial"


class Dial(jaxenv.Env):
    """Lasts two steps, pays for an action near zero, and reports its parameters."""

    level: float = 0.0
    wind: float = 0.0

    observation_space = spaces.Box(0, 2, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return jnp.zeros(1, jnp.float32), jnp.zeros(1, jnp.float32)

    def step(self, key, t, action):
        info = {"level": self.level, "wind/speed": self.wind, "success": t[0] == 1, "vector": jnp.zeros(2)}
        return t + 1, jaxenv.TimeStep(obs=t + 1, reward=-jnp.abs(action[0] - 0.3), terminated=t[0] == 1, info=info)


def quietly(*arguments, **options):
    return train(*arguments, progress=False, **options)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("runs") / "swept", []
    options = {"sweep": {"gamma": [0.5, 0.9], "learning_rate": np.array([1e-3, 0.25])}, "num_seeds": 2, "num_envs": 16}
    options |= {"eval_every": 150, "eval_episodes": 4, "info_keys": ["success"], "callback": seen.append}
    return folder, quietly(DIAL, SHORT, run_dir=folder, **options), seen


def test_each_policy_of_a_sweep_is_the_one_trained_alone(swept):
    _, run, _ = swept
    assert run.seeds == (0, 1) * 4
    assert run.settings[5] == {"learning_rate": 0.25, "gamma": 0.5}
    for index, tolerance in [(3, 1e-5), (5, 0.2)]:  # The large learning rate magnifies rounding.
        alone = quietly(DIAL, SHORT.replace(**run.settings[index]), seed=1, num_envs=16)
        distances = [optax.tree.norm(optax.tree.sub(each.weights, alone.policy.weights)) for each in run.policies]
        assert np.flatnonzero(np.less(distances, tolerance)).tolist() == [index]


def test_evaluations_reach_the_callback_the_metrics_and_the_best_policy(swept):
    folder, run, seen = swept
    evaluated = [each for each in seen if each.evaluation is not None]
    assert [each.env_steps for each in evaluated] == [192, 320, 384]
    assert [each.fraction for each in seen] == [(i + 1) / 6 for i in range(6)]
    returns = np.array([each.evaluation.returns.mean(axis=1) for each in evaluated])
    close(run.metrics["eval_return"][[2, 4, 5]], returns)
    assert np.isnan(run.metrics["eval_return"][[0, 1, 3]]).all()
    assert (returns.argmax(axis=0) < 2).any()  # So the best is not simply the last.
    close(load(folder).best.evaluate(4).returns.mean(axis=1), returns.max(axis=0))
    close(evaluated[0].run.evaluate(4).returns.mean(axis=1), returns[0])
    with open(folder / "metrics.csv", newline="") as file:
        last = list(csv.DictReader(file))[-1]
    assert [last[name] for name in ("seed", "gamma", "info.success", "eval_info.success")] == ["1", "0.9", "1.0", "1.0"]


def test_a_nan_score_is_never_the_best():
    first = best.improved({}, {"policy.x": np.zeros(2)}, np.array([np.nan, 0]), keeps_envs=False)
    equal(best.improved(first, {"policy.x": np.ones(2)}, np.array([0, np.nan]), False)["best.policy.x"], [1, 0])


@pytest.mark.slow
def test_the_best_policy_keeps_its_wrappers_statistics():
    envs, seen = wrappers.NormalizeObservation(jaxenv.vectorize(Noisy(), 16)), []
    run = quietly(envs, SHORT, eval_every=1, eval_episodes=2, callback=seen.append)
    chosen = run.metrics["eval_return"][:, 0].argmax()
    assert chosen < 5
    assert run.best.frozen_envs() == seen[chosen].run.frozen_envs() != run.frozen_envs()


def test_a_finished_run_is_extended_as_if_it_had_been_longer(tmp_path):
    config, options = SHORT.replace(anneal_learning_rate=False, desired_kl=0.01), {"num_envs": 16, "eval_every": 128}
    whole = quietly(DIAL, config, **options)
    quietly(DIAL, config.replace(total_steps=128), run_dir=tmp_path, **options)
    with pytest.raises(ValueError, match="total_steps=128, not 64"):
        quietly(DIAL, config.replace(total_steps=64), run_dir=tmp_path, resume=True)

    def fail(progress):
        raise KeyError("a bug of the user's")

    with pytest.raises(KeyError):
        quietly(DIAL, config, run_dir=tmp_path, resume=True, callback=fail)
    assert len(load(tmp_path).metrics["entropy"]) == 3  # Nothing was lost.
    extended = quietly(DIAL, run_dir=tmp_path, resume=True)
    assert json.loads((tmp_path / "config.json").read_text())["ppo"]["total_steps"] == 384
    chex.assert_trees_all_equal((extended.policy, extended.best.policy), (whole.policy, whole.best.policy))


def test_the_step_size_adapts_to_the_desired_kl():
    config = SHORT.replace(total_steps=60 * 256, num_steps=16, anneal_learning_rate=False)
    sweep = {"desired_kl": [1e-4, 3e-3], "learning_rate": [3e-3, 3e-2]}
    run = quietly(jaxenv.vectorize(Noisy(), 16), config, sweep=sweep)
    ratios = np.median(run.metrics["approx_kl"][20:], axis=0) / [each["desired_kl"] for each in run.settings]
    assert (np.abs(np.log(ratios)) < np.log(2)).all(), ratios


@pytest.mark.slow
def test_a_sweep_goes_on_when_one_of_its_settings_diverges(tmp_path):
    with pytest.warns(UserWarning, match=r"with learning_rate=1e\+30, seed=0. The other policies go on"):
        run = quietly(DIAL, SHORT, num_envs=16, sweep={"learning_rate": [0.01, 1e30]}, run_dir=tmp_path)
    equal(np.isfinite(run.metrics["policy_loss"][-1]), [True, False])
    equal(np.isnan(run.evaluate(2, info_keys=["success"]).info["success"]), [[False] * 2, [True] * 2])


def gusts(key):
    return {"wind": jax.random.uniform(key, minval=4, maxval=6)}


def test_a_curriculum_and_randomize_reach_training_but_not_scoring_and_compile_once(tmp_path):
    options = {"num_envs": 16, "info_keys": ["level", "wind/speed"], "run_dir": tmp_path, "resume": True}
    options |= {"randomize": gusts, "curriculum": lambda progress: {"level": round(6 * progress.fraction)}}
    counts = []
    with compilations() as events:
        quietly(
            DIAL, SHORT, callback=lambda p: counts.append(len(events)) or (p.fraction == 0.5 and p.stop()), **options
        )
    assert counts == [counts[0]] * 3
    with pytest.raises(ValueError, match=r"\['level', 'wind'\] as the parameters"):
        quietly(DIAL, run_dir=tmp_path, resume=True)
    run = quietly(DIAL, **options)
    # An iteration's first episode began in the iteration before, and keeps that level.
    close(run.metrics["info.level"][:, 0], [0, 0.5, 1.5, 2.5, 3.5, 4.5])
    close(run.metrics["info.wind/speed"], 5, 0.1)
    assert {name: x.max() for name, x in run.evaluate(2).info.items()} == {"level": 0, "wind/speed": 0}


@pytest.mark.slow
def test_a_curriculum_may_widen_a_range_under_wrappers():
    def up_to(most, key):
        return {"level": jax.random.uniform(key, maxval=most)}

    envs = wrappers.NormalizeObservation(jaxenv.vectorize(Dial(), 512, randomize=gusts))
    config = SHORT.replace(total_steps=3 * 2048)
    run = quietly(envs, config, curriculum=lambda p: Partial(up_to, 12 * p.fraction), info_keys=["level", "wind/speed"])
    close(run.metrics["info.level"][:, 0], [0, 1, 3], 0.1)
    close(run.metrics["info.wind/speed"], 5, 0.05)
    assert run.evaluate(2).info["level"].max() == 0
    with pytest.raises(ValueError, match="the same parameters every time"):
        quietly(envs, config, curriculum=lambda p: {"level": 1.0} if p.fraction else {})


def test_evaluate_keeps_info_from_each_episodes_last_step():
    envs = counters([2.0, 5.0])
    equal(jaxenv.evaluate(envs, idle_policy(envs), key(), 3, max_steps=4, info_keys=["count"]).info["count"], [2, 4, 2])


@pytest.mark.slow
def test_a_bridged_id_passes_its_info_on():
    options = {"parameters": {"num_workers": 0}, "num_envs": 16, "eval_every": 10**6, "eval_episodes": 2}
    run = quietly("gymnasium:FrozenLake-v1", SHORT, info_keys=["prob"], **options)
    close([run.metrics["info.prob"][-1], run.metrics["eval_info.prob"][-1]], 1 / 3)


def test_a_curve_counts_each_episode_once():
    def seed(returns):
        episodes = np.tile([1, 3, 0], 100)
        return {"env_steps": np.arange(1, 301), "episodes": episodes, "mean_return": np.tile(returns, 100)}

    curve = curves.curve([seed([4, 0, np.nan]), seed([0, 4, np.nan])], "mean_return")
    equal([curve.env_steps, curve.means, curve.errors], [np.arange(3, 301, 3), [2] * 100, [1] * 100])


def test_compare_pools_seeds_and_names_what_differs(swept, tmp_path, monkeypatch, capsys):
    folder, run, _ = swept
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "copy")
    line = f"train {DIAL} --num-envs 16 --total-steps 384 --num-steps 4 --num-minibatches 2 --hidden-sizes 4 --seed 7"
    line += " --gamma 0.5 --learning-rate 0.25 --eval-every 150 --eval-episodes 4 --info-keys success --episodes 0"
    assert main([*line.split(), "--run-dir", "more"]) == 0
    assert capsys.readouterr().out == "Saved to more\n"

    def table(*arguments):
        assert main(["compare", *map(str, arguments)]) == 0
        lines = [[cell.strip() for cell in x.split("|")[1:-1]] for x in capsys.readouterr().out.splitlines()[:-2]]
        return {cells[1]: dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]}

    rows = table(folder, "more", "--episodes", 4)
    assert [row["Seeds"] for row in rows.values()] == ["2", "2", "3", "2"]
    scores = run.evaluate(4).returns.mean(axis=1)[:2]
    assert rows["learning_rate=0.001, gamma=0.5"]["Score"] == f"{scores.mean():.2f} +/- {np.ptp(scores) / 2:.2f}"
    with Image.open("comparison.png") as picture:
        assert picture.format == "PNG"
    assert "copy learning_rate=0.25, gamma=0.9" in table(folder, "copy", "--output", "a.pdf", "--metric", "eval_return")
    assert len(table("more", folder, "copy")) == 9  # The same seeds twice differ in code, so none is pooled.
    assert main(["compare", "more", "--metric", "eval_retrun"]) == 1
    assert "Did you mean 'eval_return'" in capsys.readouterr().err


def test_the_final_return_of_a_run_that_stops_in_mid_episode(tmp_path):
    quietly(counters([14] * 16), SHORT, run_dir=tmp_path)
    (comparison := Comparison()).add(tmp_path)
    assert "| 14.00 " in comparison.table()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"num_steps": [4, 8]}}, "shapes the compiled program"),
        ({"sweep": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"sweep": {"gamma": 0.9}}, "a list of one or more"),
        ({"sweep": {"gamma": [0.9, 2]}}, "from 0 to 1"),
        ({"sweep": {"gamma": [0.9, 0.9]}}, "a value twice"),
        ({"sweep": dict.fromkeys(["gamma", "gae_lambda"], np.linspace(0, 1, 200))}, "40,000 combinations"),
        ({"info_keys": "success"}, "a list of names"),
        ({"info_keys": ["sucess"]}, "Did you mean 'success'"),
        ({"info_keys": ["vector"]}, "one number for each instance"),
        ({"eval_episodes": 5}, "with eval_every"),
        ({"eval_every": 0}, "at least 1"),
        ({"callback": 3}, "must be a function"),
        ({"curriculum": lambda progress: {"levle": 1}}, "Did you mean 'level'"),
        ({"curriculum": lambda progress: {"wind": 1}, "randomize": gusts}, "both randomize and the curriculum"),
        ({"curriculum": lambda progress: progress.stop()}, "Only a callback"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        train(DIAL, SHORT, num_envs=2, run_dir=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_small_mean_is_not_printed_as_zero():
    cases = [1.0, 2.0], [-0.0002, -0.0004], [0.0], [np.nan]
    assert [summary(np.array(x)) for x in cases] == ["1.50 +/- 0.50", "-0.00030 +/- 0.00010", "0.00", "nan"]
    assert summary(np.array([0.1, 0.2, -0.3])) == "0.00 +/- 0.15"  # Its mean is only a rounding error.
