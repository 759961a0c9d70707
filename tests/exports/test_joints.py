"""`set_state`, `state_vector` and `data`, held against Gymnasium's own MuJoCo envs."""

import copy
import pickle

import gymnasium
import jax
import numpy as np
import pytest

import jaxenv
from jaxenv import wrappers
from tests.envs.real_mujoco import made_by_gymnasium
from tests.helpers import GYMNASIUM_IDS, close, compilations, equal, slow_but

MUJOCO_IDS = [each for each in GYMNASIUM_IDS if "mujoco" in str(gymnasium.spec(each).entry_point)]
SMALL = "InvertedPendulum-v5"
UPRIGHT, FALLEN = ([0.1, 0.05], [-0.2, 0.3]), ([0.0, 0.5], [0.0, 0.0])

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")


def assert_same_step(ours, theirs):
    close(ours[0], theirs[0], 2e-3)
    close(ours[1], theirs[1], 2e-3)
    equal(ours[2:4], theirs[2:4])


@pytest.mark.parametrize("env_id", slow_but(MUJOCO_IDS, [SMALL]))
def test_the_step_after_set_state_is_gymnasiums(env_id):
    ours, theirs = gymnasium.make(f"jaxenv/{env_id}"), made_by_gymnasium(env_id)
    data = ours.unwrapped.data
    equal(ours.unwrapped.state_vector(), theirs.unwrapped.state_vector())
    ours.reset(seed=0), theirs.reset(seed=1), theirs.action_space.seed(0)
    for _ in range(3):
        theirs.step(theirs.action_space.sample())
        joints = theirs.unwrapped.data.qpos.copy(), theirs.unwrapped.data.qvel.copy()
        for env in (ours, theirs):
            assert env.unwrapped.set_state(*joints) is None
        close(ours.unwrapped.state_vector(), theirs.unwrapped.state_vector(), 1e-6)
        action = theirs.action_space.sample()
        assert_same_step(ours.step(action), theirs.step(action))
        for name in ("qpos", "qvel"):
            actual, expected = getattr(data, name), getattr(theirs.unwrapped.data, name)
            np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3, strict=True)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("NextStep", {}),
        pytest.param("SameStep", {}, marks=pytest.mark.slow),
        pytest.param("NextStep", {"jax_arrays": True}, marks=pytest.mark.slow),
    ],
)
def test_a_vector_env_answers_as_gymnasiums(mode, options):
    ours = gymnasium.make_vec(f"jaxenv/{SMALL}", 2, autoreset_mode=mode, **options)
    theirs = gymnasium.make_vec(SMALL, 2, "sync", vector_kwargs={"autoreset_mode": mode})
    actions = np.array([[0.5], [-1.0]], np.float32)
    for envs in (ours, theirs):
        envs.reset(seed=0)
        assert envs.call("set_state", *map(np.array, UPRIGHT)) == (None, None)
    assert_same_step(ours.step(actions), theirs.step(actions))
    close([each.qpos for each in ours.get_attr("data")], [each.qpos for each in theirs.get_attr("data")])
    close(ours.get_attr("state_vector"), theirs.get_attr("state_vector"))

    for envs in (ours, theirs):
        envs.call("set_state", qpos=np.array(FALLEN[0]), qvel=np.array(FALLEN[1]))
        obs, _, terminated, *_ = envs.step(actions)
        assert terminated.all()
        close(
            envs.call("state_vector"), obs
        )  # The episode's last state, or in the same-step mode the next one's first.
        if mode == "NextStep":
            envs.call("set_state", *map(np.array, UPRIGHT))
            close(envs.call("state_vector"), [np.ravel(UPRIGHT)] * 2)
            assert np.abs(envs.step(actions)[0]).max() <= 0.01  # The reset discards it.


def test_nothing_is_silently_ignored():
    env = gymnasium.make(f"jaxenv/{SMALL}").unwrapped
    with pytest.raises(RuntimeError, match="Call reset first"):
        env.set_state(*UPRIGHT)
    before = env.reset(seed=0)[0]
    with pytest.raises(ValueError, match="read-only"):
        env.data.qpos[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        env.data.qvel += 1
    for name in ("qpos", "ctrl"):
        with pytest.raises(AttributeError, match="Call set_state"):
            setattr(env.data, name, np.zeros(2))
    with pytest.raises(AttributeError, match="only qpos and qvel"):
        env.data.ctrl[0] = 1
    with pytest.raises(AttributeError, match="would not reach its env"):
        env.data = None
    with pytest.raises(ValueError, match=r"qvel must have shape \(2,\)"):
        env.set_state([0, 0], [0])
    with pytest.raises(ValueError, match="qpos must be finite"):
        env.set_state([1e300, 0], [0, 0])
    equal(env.state_vector(), before)
    assert not hasattr(gymnasium.make("jaxenv/CartPole-v1").unwrapped, "set_state")


@pytest.mark.slow
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_time_limit_runs_on_and_copies_stay_apart(is_wrapped):
    task = jaxenv.make(SMALL, max_episode_steps=3)
    env = jaxenv.to_gymnasium(wrappers.ClipAction(jaxenv.vectorize(task, 1)) if is_wrapped else task, single=True)
    first = env.reset(seed=0)[0]
    branch, kept = copy.deepcopy(env), copy.copy(env.data)
    steps = [(env.set_state(*UPRIGHT), env.step([0.0]))[1] for _ in range(3)]
    assert [step[3] for step in steps] == [False, False, True]
    equal([steps[0][0], steps[1][0], env.state_vector()], [steps[2][0]] * 3)
    equal([branch.state_vector(), np.append(kept.qpos, kept.qvel)], [first] * 2)
    with compilations() as compiled:
        branch.set_state(*UPRIGHT)
        equal(branch.step([0.0])[0], steps[0][0])
    assert not compiled


@pytest.mark.slow
def test_each_instance_gets_readings_from_its_own_parameters_on_any_device():
    masses = np.ones((2, 13))
    masses[1, 0] = 20  # The torso's, which moves the centre of mass that the reward follows.
    ours = jaxenv.to_gymnasium(
        jaxenv.make_vec(
            "Humanoid-v5", 2, mass_scale=masses[0], per_env={"mass_scale": masses}, devices=jax.devices()[:2]
        )
    )
    actions = np.zeros((2, 17), np.float32)
    ours.reset(seed=0)
    start = ours.call("state_vector")[1]
    untouched = copy.deepcopy(ours).step(actions)
    ours.step(actions), ours.step(actions)
    ours.call("set_state", start[:24], start[24:])
    with compilations() as compiled:
        close(ours.step(actions)[1][1], untouched[1][1], 1e-4)
    assert not compiled


@pytest.mark.slow
def test_a_control_suite_task_keeps_its_target():
    env = jaxenv.to_dm_env(jaxenv.make("dm_control/reacher-easy-v0"), seed=0)
    env.reset()
    start, first = env.state_vector(), env.step(np.ones(2))
    env.step(np.ones(2))
    env.set_state(start[:2], start[2:])
    equal(*(np.concatenate(list(each.observation.values())) for each in (first, env.step(np.ones(2)))))


@pytest.mark.slow
@pytest.mark.parametrize("num_envs", [1, 2])
def test_an_ending_from_before_the_first_question_is_refused_and_later_ones_are_kept(num_envs):
    envs = gymnasium.make_vec(f"jaxenv/{SMALL}", num_envs, max_episode_steps=1)
    actions = np.ones((num_envs, 1), np.float32)
    envs.reset(seed=0)
    envs.step(actions)
    unasked, branches = copy.deepcopy(envs), [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    expected = [unasked.step(actions)[0] for _ in range(4)]
    for each in (envs, *branches):
        with pytest.raises(RuntimeError, match="Instance 0 has just ended"):
            each.call("state_vector")
        for obs in expected:
            close([each.step(actions)[0], each.call("state_vector")], [obs] * 2)


@pytest.mark.slow
def test_the_call_that_the_error_names_keeps_the_first_ending():
    envs = gymnasium.make_vec(f"jaxenv/{SMALL}", 2, max_episode_steps=1)
    envs.get_attr("data")
    envs.reset(seed=0)
    close(envs.step(np.ones((2, 1), np.float32))[0], envs.call("state_vector"))
