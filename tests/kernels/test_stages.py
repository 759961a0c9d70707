"""The code around the physics as kernels. The reference is the same step with that code left to XLA."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.envs.mujoco.gymnasium.inverted_pendulum import InvertedPendulum
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.targets.cuda.first_use import made_up_operands
from jaxenv.native import episodes
from tests.helpers import PHYSICS_IDS, close, equal, key, slow_but
from tests.kernels.targets import assemble, assert_same_bits, by_host_reference, interpreted, ptx_of

pytestmark = pytest.mark.every_jax


def names_in_a_step(envs):
    state, actions = jax.eval_shape(envs.reset, key())[0], envs.action_space.sample(key(), envs.num_envs)
    traced = jax.make_jaxpr(lambda state: envs.step(state, actions))(state)
    inlined = [y for x in traced.eqns for y in (x.params["call_jaxpr"].eqns if "call_jaxpr" in x.params else [x])]
    return [x.params["kernel"].options.name for x in inlined if x.primitive.name == "kernel"]


def assert_steps_as_with_xla(envs, monkeypatch, num_steps=8):
    """Each step starts from the same state, so rounding does not add up. One action is NaN, and some sit steps out."""
    states, step, draws, taken = [envs.reset(key())[0]], jax.jit(envs.step), np.random.default_rng(0), []
    for t in range(num_steps):
        actions = np.array(envs.action_space.sample(key(t), envs.num_envs))
        actions[0] = np.nan if t == 2 and actions.dtype.kind == "f" else actions[0]
        state, ts = step(states[-1], actions, mask := draws.random(envs.num_envs) < (1 if t == 2 else 0.8))
        states.append(state)
        taken.append((actions, mask, ts))
    assert sum(ts.done.sum() for *_, ts in taken) >= envs.num_envs
    monkeypatch.setattr(episodes, "staged", lambda *_: None)
    in_xla = jax.jit(lambda *arguments: envs.step(*arguments))
    for before, after, (actions, mask, ts) in zip(states, states[1:], taken, strict=False):
        state, expected = in_xla(before, actions, mask)
        chex.assert_trees_all_close(
            (after.episode, after.episode_return, ts),
            (state.episode, state.episode_return, expected),
            atol=2e-4,
            rtol=1e-5,
        )
        equal((after.episode_number, after.episode_length), (state.episode_number, state.episode_length))


@pytest.mark.parametrize("env_id", slow_but(PHYSICS_IDS, ["HalfCheetah-v5", "LunarLander-v3"]))
def test_a_step_is_what_xla_makes_of_it(env_id, monkeypatch):
    assert_steps_as_with_xla(jaxenv.make_vec(env_id, 19, max_episode_steps=3), monkeypatch)


@pytest.mark.parametrize(
    "options",
    [
        {"per_env": {"mass_scale": np.linspace(0.5, 2, 8)}, "devices": 2},
        {"randomize": lambda key: {"mass_scale": jax.random.uniform(key, minval=0.5, maxval=2)}},
    ],
    ids=["per_env", "randomize"],
)
@pytest.mark.sampled
def test_parameters_that_differ_between_instances(options, monkeypatch):
    options = options | {"devices": jax.devices()[:2]} if "devices" in options else options
    assert_steps_as_with_xla(jaxenv.make_vec("InvertedPendulum-v5", 8, max_episode_steps=3, **options), monkeypatch)


class Awkward(InvertedPendulum):
    """Its physics is inside a loop, and the rest has a product that is too large for a kernel."""

    def step(self, key, state, action):
        state = jax.lax.fori_loop(0, 2, lambda _, state: self.simulate(state, action), state)
        features = jnp.sin(state.qpos[0] * jnp.arange(200.0)) @ np.eye(200, dtype=np.float32)
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=features.mean(), terminated=False)


def test_what_a_kernel_cannot_hold_stays_with_xla(monkeypatch):
    assert_steps_as_with_xla(jaxenv.vectorize(Awkward(), 4, max_episode_steps=3), monkeypatch)


def test_an_effect_happens_once_for_each_instance():
    seen = []

    class Reporting(InvertedPendulum):
        def step(self, key, state, action):
            jax.debug.callback(seen.append, action)
            return super().step(key, state, action)

    envs = jaxenv.vectorize(Reporting(), 3)
    jax.block_until_ready(envs.step(envs.reset(key())[0], jnp.ones((3, 1))))
    jax.effects_barrier()
    assert len(seen) == 3


@pytest.mark.parametrize("mass_scale", [1.0, 1.7])
def test_a_loop_has_the_contacts_softness_as_a_constant(mass_scale):
    envs = jaxenv.make_vec("HalfCheetah-v5", 19, mass_scale=mass_scale)
    assert names_in_a_step(envs) == ["_simulate", "_advance"]
    state, actions = envs.reset(key())[0], jnp.ones((12, 19, 6))
    _, ts = jax.lax.scan(envs.step, state, actions)
    for action, obs in zip(actions, ts.obs, strict=True):  # Each of these works it out anew.
        state, one = envs.step(state, action)
        equal(one.obs, obs)


def test_a_rewards_weight_has_its_derivative():
    def total(weight):
        envs = jaxenv.make_vec("HalfCheetah-v5", 4, ctrl_cost_weight=weight, max_episode_steps=2)
        return jax.lax.scan(envs.step, envs.reset(key())[0], jnp.full((3, 4, 6), 0.5))[1].reward.sum()

    close(jax.jit(jax.grad(total))(0.1), -3 * 4 * 6 * 0.25)


@pytest.mark.parametrize("env_id", slow_but(PHYSICS_IDS, ["HalfCheetah-v5"]))
def test_the_ptx_of_the_stages_gives_the_host_references_bits_and_assembles(env_id):
    envs = jaxenv.make_vec(env_id, 2)
    traced = jax.make_jaxpr(lambda x: envs.step(envs.reset(x)[0], envs.action_space.sample(x, 2)))(key())
    stages = {x.identity: x for x in kernels_in(traced) if x.options.name in ("_start", "_advance", "_begun")}
    assert len(stages) >= 2
    for kernel in stages.values():
        operands = made_up_operands(kernel)
        assert_same_bits(interpreted(kernel, *operands), by_host_reference(kernel, *operands))
        assert "for 'sm_75'" in assemble(ptx_of(kernel, *operands), "sm_75")
