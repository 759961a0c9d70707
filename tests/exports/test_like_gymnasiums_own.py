"""What programs do with one of Gymnasium's own envs, beyond reset and step."""

import copy
import pickle

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import data_equivalence

import jaxenv
from tests.helpers import BUILT_IN_IDS, Noisy, equal, python

COPIERS = {"deepcopy": copy.deepcopy, "pickle": lambda env: pickle.loads(pickle.dumps(env))}


@pytest.mark.parametrize("copied", COPIERS.values(), ids=COPIERS)
@pytest.mark.parametrize("num_envs", [None, 3])
@pytest.mark.sampled
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(copied, num_envs):
    env = jaxenv.to_gymnasium(Noisy() if num_envs is None else jaxenv.vectorize(Noisy(), num_envs))
    action = np.zeros(env.action_space.shape, np.float32)
    env.reset(seed=0)
    env.step(action)
    futures = [[*(each.step(action) for _ in range(6)), each.reset()] for each in (copied(env), env)]
    assert data_equivalence(*futures, exact=True)


def test_an_export_of_bridged_envs_cannot_be_copied():
    with jaxenv.from_gym("CartPole-v1", 1) as envs, pytest.raises(TypeError, match="Call from_gym again"):
        copy.deepcopy(jaxenv.to_gymnasium(envs))


@pytest.mark.parametrize(
    ("env_id", "name"), [("CartPole-v1", "gravity"), ("CartPole-v1", "state"), ("FrozenLake-v1", "s"), ("Taxi-v4", "P")]
)
def test_an_assignment_that_would_change_nothing_is_refused(env_id, name):
    env, envs = gymnasium.make(f"jaxenv/{env_id}"), gymnasium.make_vec(f"jaxenv/{env_id}", 2)
    for export in (env.unwrapped, envs, jaxenv.to_dm_env(jaxenv.make(env_id))):
        with pytest.raises(AttributeError, match="would not reach its env"):
            setattr(export, name, 0)
    with pytest.raises(AttributeError, match="would not reach its env"):
        env.set_wrapper_attr(name, 0)
    env.unwrapped.my_note = 1
    assert env.get_wrapper_attr("my_note") == 1


def test_parameters_can_be_read():
    assert gymnasium.make("jaxenv/CartPole-v1", gravity=3.0).unwrapped.gravity == 3
    assert gymnasium.make_vec("jaxenv/CartPole-v1", 2, per_env={"gravity": np.array([1, 2])}).call("gravity") == (1, 2)

    envs = jaxenv.to_gymnasium(jaxenv.vectorize(Noisy(), 3, randomize=lambda key: {"scale": Noisy().reset(key)[0]}))
    obs, _ = envs.reset(seed=0)
    equal(envs.get_attr("scale"), obs[:, 1])
    with pytest.raises(AttributeError, match="Did you mean 'scale'"):
        envs.get_attr("scales")


def test_assigning_np_random_seeds_a_single_env():
    def future(seed):
        env = jaxenv.to_gymnasium(Noisy())
        env.reset(seed=0)
        env.np_random = np.random.default_rng(seed)
        return np.array([env.step(np.zeros(1))[0][0], env.reset()[0][0]])

    equal(future(1), future(1))
    assert (future(1) != future(2)).all()
    with pytest.raises(AttributeError, match=r"reset\(seed="):
        gymnasium.make_vec("jaxenv/CartPole-v1", 2).np_random = np.random.default_rng(0)


def test_every_registered_id_can_be_made_with_its_time_limit():
    for env_id in BUILT_IN_IDS:
        ours, listed = jaxenv.make(env_id), "jaxenv/" + env_id.replace("/", "-")
        assert (listed in gymnasium.registry) == (ours.num_agents is None)
        if ours.num_agents is None:
            assert gymnasium.make(listed).spec.max_episode_steps == ours.max_episode_steps


def test_the_limit_of_an_env_that_gymnasium_lacks_can_be_lengthened():
    env = gymnasium.make("jaxenv/Driving-v0", max_episode_steps=300)
    assert (env.spec.max_episode_steps, env.unwrapped._single.env.max_episode_steps) == (300, None)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.sampled
def test_taxi_gives_its_mask_with_every_observation(mode):
    mask_of = gymnasium.make("Taxi-v4").unwrapped.action_mask
    obs, info = gymnasium.make("jaxenv/Taxi-v4").reset(seed=0)
    equal(info["action_mask"], mask_of(obs))

    envs = gymnasium.make_vec("jaxenv/Taxi-v4", 8, max_episode_steps=2, autoreset_mode=mode)
    for obs, *_, info in [envs.reset(seed=0), *(envs.step(np.arange(8) % 4) for _ in range(5))]:
        equal(info["action_mask"], [mask_of(each) for each in obs])
        assert info["_action_mask"].all()


def test_a_list_of_frames_holds_those_since_the_last_render_or_reset():
    def counts(env):
        env.reset(seed=0)
        env.step(0)
        env.reset()
        env.step(0)
        env.step(0)
        return len(env.render()), len(env.render())

    ours, theirs = (gymnasium.make(f"{prefix}CartPole-v1", render_mode="rgb_array_list") for prefix in ("jaxenv/", ""))
    assert counts(ours) == counts(theirs) == (3, 0)


def test_the_human_mode_shows_each_step_in_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, drawn = (
        gymnasium.make("jaxenv/CartPole-v1", render_mode=mode, render_size=(40, 60)) for mode in ("human", "rgb_array")
    )
    for env in (shown, drawn):
        env.reset(seed=0)
        env.step(1)
    equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render())
    shown.close()
    assert not pygame.display.get_init()


FORKING = """
import gymnasium, jaxenv, pytest
gymnasium.make("jaxenv/CartPole-v1").reset()
with pytest.raises(RuntimeError, match="forked after JAX had started"):
    gymnasium.make_vec("jaxenv/CartPole-v1", 2, "async", vector_kwargs={"context": "fork"}).reset()
"""


def test_a_fork_after_jax_has_started_is_refused_and_does_not_hang(tmp_path):
    assert python(tmp_path, "-c", FORKING).returncode == 0
