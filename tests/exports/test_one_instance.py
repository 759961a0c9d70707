"""The exports of one instance keep its state in packed arrays, which must change nothing that a caller sees."""

import copy
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import jaxenv
from jaxenv.exports.bundle import bundle
from jaxenv.spaces import Box, Dict, Discrete
from tests.helpers import Counter, Noisy, compilations, equal

pytestmark = pytest.mark.every_jax


def export(env, batched, **options):
    return jaxenv.to_gymnasium(jaxenv.vectorize(env, 1) if batched else env, **options)


def test_a_bundle_gives_back_every_kind_of_leaf():
    tree = {
        "flags": np.array([[True, False, True]]),
        "flag": np.True_,
        "number": np.float32(-0.5),
        "bytes": np.arange(3, dtype=np.int8),
        "byte": np.uint8(7),
        "empty": np.zeros((0, 2), np.float32),
        "two packs": [np.arange(100, dtype=np.int32).reshape(4, 25), np.linspace(0, 1, 100, dtype=np.float32)],
        "too long": np.arange(129, dtype=np.uint32),
    }
    packed = jax.jit(bundle)(tree)
    assert len(packed.arrays) == 6
    assert data_equivalence(packed.fetch(whole=True), tree, exact=True)
    chex.assert_trees_all_equal(jax.device_get(jax.jit(lambda packed: packed.open())(packed)), tree, strict=True)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_of_one_plays_as_the_first_instance_of_a_batch(mode):
    def play(num_envs):
        envs = jaxenv.vectorize(Noisy(end_rate=0.3), num_envs, randomize=lambda key: {"scale": Noisy().reset(key)[0]})
        envs = jaxenv.to_gymnasium(jaxenv.wrappers.FrameStack(envs, 2), autoreset_mode=mode)
        seen = []
        for seed in (0, None, 5):
            seen += [envs.reset(seed=seed)[0], np.array(envs.get_attr("scale"))]
            seen += [envs.step(np.zeros((num_envs, 1)))[:4] for _ in range(8)]
        return jax.tree.map(lambda x: x[0], seen)

    chex.assert_trees_all_equal(play(1), play(2), strict=True)


@pytest.mark.parametrize("batched", [False, True])
def test_copies_and_jax_actions_compile_nothing_and_go_on_alike(batched):
    env = export(Noisy(end_rate=0.3), batched)
    action = np.zeros(env.action_space.shape, np.float32)
    placed = jax.device_put(action, jax.devices()[-1])

    def future(env, action):
        return [*(env.step(action) for _ in range(6)), env.reset()]

    env.reset(seed=0)
    env.reset()  # A later reset is another program than the first.
    future(env, action)
    loaded = pickle.loads(pickle.dumps(env))
    with compilations() as compiled:
        futures = future(copy.deepcopy(env), placed), future(env, action)
    assert not compiled
    assert data_equivalence(*futures, exact=True)
    assert data_equivalence(future(loaded, action), futures[0], exact=True)


@pytest.mark.parametrize("batched", [False, True])
def test_an_action_that_is_no_choice_raises_and_changes_nothing(batched):
    env = export(Counter(goal=9.0), batched)
    env.reset(seed=0)
    for action in (-1, env.action_space.nvec[0] if batched else env.action_space.n, 2**32):
        with pytest.raises(ValueError, match="which is not in Discrete"):
            env.step([action] if batched else action)
    equal(env.step([0] if batched else 0)[0], 1)


class Tally(jaxenv.Env):
    observation_space = Dict(total=Box(0, 0.1, (2,), np.float64), free=Box(-np.inf, np.inf, (), np.float64))
    action_space = Discrete(2)

    def reset(self, key):
        return jnp.zeros(2), {"total": jnp.zeros(2), "free": 0.0}

    def step(self, key, state, action):
        obs, info = {"total": jnp.full(2, 0.1), "free": state[0]}, {"state": state, "odd": state % 2 == 1}
        return state + 1, jaxenv.TimeStep(obs=obs, reward=1.0, terminated=False, info=info)


@pytest.mark.parametrize("batched", [False, True])
def test_what_is_handed_out_is_the_callers_own_and_in_the_space(batched):
    env = export(Tally(), batched)
    env.reset(seed=0)
    for count in range(3):
        obs, *_, info = env.step([0] if batched else 0)
        assert obs in env.observation_space
        equal([obs["free"].item(), *info["state"].flat, *info["odd"].flat], [count] * 3 + [count % 2] * 2)
        for array in jax.tree.leaves((obs, info)):
            array[...] = 7


def test_a_single_env_steps_under_a_learners_mesh():
    env = jaxenv.to_gymnasium(Counter(goal=9.0))
    with jax.set_mesh(jax.sharding.Mesh(jax.devices(), ("learner",))):
        env.reset(seed=0)
        assert env.step(0)[0] == 1
    assert env.step(0)[0] == 2
