import copy
import functools
import signal
import sys

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as their_wrappers

import jaxenv
from tests.bridges.gym_envs import Counter as GymCounter
from tests.helpers import Counter, Noisy, compilations, counters, equal

GOALS = [2.0, 3.0, 9.0]  # With a limit of 3: termination, both at once, and a time-out.


class HostReference(GymCounter):
    """The Gym env that `helpers.Counter` is."""

    def reset(self, **options):
        return super().reset(**options)[0], {}

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {
            "count": np.float32(self.count),
            "cost": np.float32(self.count == 1),
            "action": np.int32(action),
        }


HOST_REFERENCES = [
    functools.partial(lambda goal: gymnasium.wrappers.TimeLimit(HostReference(goal), 3), goal) for goal in GOALS
]


def without_totals(info):
    """What SyncVectorEnv gives too."""
    return {
        name: without_totals(value) if name == "final_info" else value
        for name, value in info.items()
        if name.lstrip("_") not in ("episode", "episode_return", "episode_length")
    }


def make_source(kind):
    if kind == "bridged":
        return jaxenv.from_gym(HOST_REFERENCES, num_workers=0, info_keys=["count", "cost", "action"])
    envs = counters(GOALS, max_episode_steps=3)
    return envs if kind == "native" else jaxenv.wrappers.TransformReward(envs, lambda reward: reward)


@pytest.mark.parametrize("kind", ["native", "wrapped", "bridged"])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.sampled
def test_equals_sync_vector_env_step_for_step(mode, kind):
    ours, theirs = (
        jaxenv.to_gymnasium(make_source(kind), autoreset_mode=mode),
        SyncVectorEnv(HOST_REFERENCES, autoreset_mode=mode),
    )
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.metadata["autoreset_mode"] is mode
    history = []

    def both(method, *args, **kwargs):
        actual, expected = (getattr(envs, method)(*args, **copy.deepcopy(kwargs)) for envs in (ours, theirs))
        history.append((actual, expected))
        return expected

    both("reset", seed=0)
    for t in range(14):
        _, _, terminated, truncated, _ = both("step", np.array([t % 2, 1, 0]))
        if t in (2, 7):
            both("reset", seed=[5, None, 9], options={"reset_mask": np.array([True, True, False])})
        if mode is AutoresetMode.DISABLED and (done := terminated | truncated).any():
            both("reset", options={"reset_mask": done})
    for actual, expected in history:  # Only now, since nothing that was handed out may have changed.
        assert all(leaf.flags.writeable for leaf in jax.tree.leaves(actual))
        assert data_equivalence((*actual[:-1], without_totals(actual[-1])), expected, exact=True), (actual, expected)
    ours.close()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_reports_raw_totals_and_leaves_room_for_gymnasiums_statistics(mode):
    scaled = jaxenv.wrappers.TransformReward(counters(GOALS, max_episode_steps=3), lambda reward: reward / 2)
    envs = their_wrappers.RecordEpisodeStatistics(jaxenv.to_gymnasium(scaled, autoreset_mode=mode))
    envs.reset(seed=0)
    first, second, third = (envs.step(np.zeros(3, int))[-1] for _ in range(3))
    assert "episode_return" not in first
    for name in ("episode_return", "episode_length"):
        equal([second[name], third[name]], [[2, 0, 0], [0, 3, 3]])
        equal(third[f"_{name}"], [False, True, True])
    equal(second["episode"]["r"], [1, 0, 0])
    if mode == "SameStep":
        equal([third["final_info"]["episode"][name] for name in "rl"], [[0, 3, 3]] * 2)


def test_seeds():
    envs = jaxenv.to_gymnasium(jaxenv.vectorize(Noisy(), 3))
    first = envs.reset(seed=7)[0]
    equal(envs.reset(seed=[7, 8, 9])[0], first)
    equal(envs.reset(seed=[7, None, 2**70])[0][:, 0] == first[:, 0], [True, False, False])
    assert len(np.unique([first[:, 0], envs.reset(seed=8)[0][:, 0], envs.reset()[0][:, 0]])) == 9


@pytest.mark.every_jax
def test_a_reset_mends_an_interrupted_step_and_a_bad_action_loses_nothing(monkeypatch):
    envs = jaxenv.to_gymnasium(counters(GOALS))
    envs.reset(seed=0)
    actions, step = np.zeros(3, int), envs._driver._step
    envs.step(actions)
    with pytest.raises(ValueError, match="must have shape"):
        envs.step(actions[:2])
    equal(envs.step(actions)[0], 2)

    with monkeypatch.context() as patch:
        patch.setattr(envs._driver, "_step", lambda *args: (step(*args), signal.raise_signal(signal.SIGINT)))
        with pytest.raises(KeyboardInterrupt):
            envs.step(actions)
    with pytest.raises(RuntimeError, match="Call reset first"):
        envs.step(actions)
    envs.reset()
    equal(envs.step(actions)[0], 1)


def test_no_mode_skips_an_episode():
    def starts(mode):
        envs = jaxenv.to_gymnasium(jaxenv.vectorize(Noisy(end_rate=1.0), 1), autoreset_mode=mode)
        seen = [envs.reset(seed=0)[0]]
        for _ in range(3):
            obs = envs.step(np.zeros((1, 1)))[0]
            then = {
                "SameStep": lambda obs=obs: (obs,),
                "NextStep": lambda: envs.step(np.zeros((1, 1))),
                "Disabled": envs.reset,
            }
            seen.append(then[mode]()[0])
        return seen

    equal(starts("NextStep"), starts("SameStep"))
    equal(starts("Disabled"), starts("SameStep"))


@pytest.mark.slow
def test_under_gymnasiums_vector_wrappers_and_recorder(tmp_path):
    envs = gymnasium.make_vec(
        "jaxenv/CartPole-v1", 2, max_episode_steps=3, render_mode="rgb_array", render_size=(32, 48)
    )
    envs = their_wrappers.RecordVideo(envs, str(tmp_path / "videos"), episode_trigger=lambda number: number == 0)
    envs = their_wrappers.NormalizeReward(
        their_wrappers.NormalizeObservation(their_wrappers.RecordEpisodeStatistics(envs))
    )
    envs = their_wrappers.DictInfoToList(envs)
    envs.reset(seed=0)
    infos = [envs.step(envs.action_space.sample())[-1][0] for _ in range(12)]
    envs.close()
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos if info] == [(3, 3)] * 3
    assert list(tmp_path.glob("videos/*.mp4"))


def test_jax_arrays_and_no_compiling_after_warm_up():
    envs = gymnasium.make_vec("jaxenv/Pendulum-v1", 2, max_episode_steps=2, jax_arrays=True)
    envs.reset(seed=0)
    results = [envs.step(envs.action_space.sample()) for _ in range(3)]
    assert all(isinstance(each, jax.Array) for each in results[-1][:4])
    with compilations() as compiled:
        for _ in range(9):
            envs.step(envs.action_space.sample())
    assert not compiled


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Blackjack-v1", "Taxi-v4", "InvertedPendulum-v5"])
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")  # Gymnasium's own spaces get these too.
@pytest.mark.sampled
def test_a_single_env_passes_gymnasiums_checker(env_id):
    env = gymnasium.make(f"jaxenv/{env_id}", render_mode="rgb_array", render_size=(30, 40))
    assert env.spec.max_episode_steps == gymnasium.spec(env_id).max_episode_steps
    check_env(env.unwrapped)


@pytest.mark.parametrize(("goal", "flags"), [(2.0, (True, False)), (3.0, (True, True)), (9.0, (False, True))])
def test_a_single_envs_endings(goal, flags):
    env = jaxenv.to_gymnasium(Counter(goal=goal))
    env.reset()
    steps = [env.step(0) for _ in range(int(min(goal, 3)))]
    assert [step[2:4] for step in steps] == [(False, False)] * (len(steps) - 1) + [flags]
    assert steps[-1][0] == steps[-1][4]["count"] == len(steps)


def test_make_can_lengthen_the_time_limit():
    env = gymnasium.make("jaxenv/Pendulum-v1", max_episode_steps=201)
    env.reset()
    assert [env.step(np.zeros(1, np.float32))[3] for _ in range(201)].index(True) == 200


def test_what_cannot_be_honoured_raises(monkeypatch):
    envs = jaxenv.to_gymnasium(counters([1.0, 9.0]), autoreset_mode="Disabled")
    with pytest.raises(RuntimeError, match="Call reset first"):
        envs.step(np.zeros(2, int))
    envs.reset()
    envs.step(np.zeros(2, int))
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    cases = {
        "Instance 0 has ended": lambda: envs.step(np.zeros(2, int)),
        "takes no options": lambda: envs.reset(options={"low": 0}),
        "no options": lambda: jaxenv.to_gymnasium(Counter()).reset(options={"low": 0}),
        "needs envs from from_gym": lambda: envs.set_attr("goal", 2),
        "render_mode='rgb_array'": envs.render,
        "render_mode must be None or": lambda: jaxenv.to_gymnasium(Counter(), render_mode="ansi"),
        r"jaxenv\[sb3\]": lambda: jaxenv.to_sb3(counters([1.0])),
    }
    for message, case in cases.items():
        with pytest.raises((RuntimeError, ValueError, AttributeError, ImportError), match=message):
            case()
