"""Parity with Gymnasium on real Box2D."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from tests.envs.real_lander import draws, one_step_errors, our_episodes, paired_episodes, real_episodes
from tests.helpers import assert_errors_within, close, key, play

WINDY = {"continuous": True, "gravity": -6.0, "enable_wind": True, "wind_power": 9.0, "turbulence_power": 1.0}


@pytest.mark.parametrize(
    ("policy", "num_episodes", "keywords"), [("heuristic", 25, {}), ("heuristic", 12, WINDY), ("random", 100, {})]
)
@pytest.mark.sampled
def test_one_step_from_box2ds_state(policy, num_episodes, keywords):
    errors = one_step_errors(policy, num_episodes, **keywords)
    in_contact = ~errors.in_flight & ~errors.crash
    assert min(errors.in_flight.sum(), in_contact.sum()) > 200
    assert errors.obs[errors.in_flight].max() < 5e-6
    assert_errors_within(errors.obs[in_contact], 2e-5, 1e-3, outliers=3e-3 * in_contact.sum())
    assert errors.obs.max() < 2e-2
    assert_errors_within(errors.reward[~errors.wrong_flag], 1e-3, 1e-2, outliers=5)
    assert errors.wrong_flag.mean() < 3e-4
    if policy == "random":  # The last observation holds the hull's impact.
        assert errors.crash.sum() > 50
        assert np.quantile(errors.obs[errors.crash], 0.9) < 2e-5


@pytest.mark.parametrize(("policy", "num_episodes", "throw"), [("random", 400, None), ("none", 600, (-36, -40))])
@pytest.mark.slow
def test_hard_landings_where_two_edges_meet(policy, num_episodes, throw):
    errors = one_step_errors(policy, num_episodes, throw)
    assert errors.crash.sum() > 300
    assert errors.obs.max() < 1e-2


@pytest.mark.parametrize("keywords", [{}, WINDY, {"gravity": -0.5}])
def test_reset_from_the_same_draws(keywords):
    ours, theirs = jaxenv.make("LunarLander-v3", **keywords), gymnasium.make("LunarLander-v3", **keywords)
    starts = [draws(seed, ours.enable_wind)[0] for seed in range(50)]
    state, obs = jax.jit(jax.vmap(ours._start))(*map(np.array, zip(*starts, strict=True)))
    close(obs, [theirs.reset(seed=seed)[0] for seed in range(50)])
    close(state.world.heights[-1, :-1], [sky[0][1] for sky in theirs.unwrapped.sky_polys])


def test_starts_have_gymnasiums_distribution():
    ours, theirs, rows = jaxenv.make("LunarLander-v3", **WINDY), gymnasium.make("LunarLander-v3", **WINDY).unwrapped, []
    for seed in range(1500):
        obs, _ = theirs.reset(seed=seed)
        rows.append([*obs[:6], theirs.wind_idx, theirs.torque_idx, *(theirs.sky_polys[i][0][1] for i in (0, 2, 9))])
    state, obs = jax.jit(jax.vmap(ours.reset))(jax.random.split(key(), 5000))
    samples = np.hstack([obs[:, :6], state.wind_phases, state.world.heights[:, [0, 2, 9]]])
    assert stats.ks_2samp(samples, np.array(rows)).pvalue.min() > 1e-3


@pytest.mark.parametrize(
    ("policy", "keywords"),
    [
        *(pytest.param("heuristic", each, marks=pytest.mark.slow) for each in ({}, {"continuous": True})),
        ("random", {}),
        ("none", {}),
    ],
)
@pytest.mark.sampled
def test_episodes_through_auto_reset(policy, keywords):
    """benchmarks/fidelity.py does this with more of Gymnasium's episodes."""
    theirs, ours = real_episodes(policy, 250, **keywords), our_episodes(policy, 512, each=2, **keywords)
    for name in theirs:
        spread = np.concatenate([ours[name], theirs[name]]).std()
        assert abs(ours[name].mean() - theirs[name].mean()) <= 3 * spread * np.hypot(250**-0.5, 1024**-0.5), name


@pytest.mark.parametrize("policy", ["random", "none"])
@pytest.mark.slow
def test_paired_episodes_that_crash_have_no_bias(policy):
    theirs, ours = real_episodes(policy, 200), paired_episodes(policy, 200)
    assert np.mean(ours["length"] == theirs["length"]) > 0.97
    assert np.quantile(np.abs(ours["return"] - theirs["return"]), 0.9) < 0.05


def test_every_episode_has_its_own_terrain_and_parameters():
    def randomize(key):
        return {"gravity": jax.random.uniform(key, minval=-11, maxval=-9)}

    envs = jaxenv.make_vec("LunarLander-v3", 4, max_episode_steps=1, enable_wind=True, randomize=randomize)

    def step(state, _):
        env, own = jax.vmap(lambda i: envs.instance(state, i))(jnp.arange(4))
        return envs.step(state, jnp.zeros(4, int))[0], (env.gravity, own.world.heights, own.wind_phases)

    for values in jax.lax.scan(step, envs.reset(key())[0], length=50)[1]:
        assert len(np.unique(values.reshape(200, -1), axis=0)) == 200


@pytest.mark.slow
def test_an_engines_power_can_differ_between_instances():
    envs = jaxenv.make_vec("LunarLander-v3", 2, per_env={"main_engine_power": jnp.array([0.0, 26.0])})
    gain = np.diff(play(envs, 30, actions=jnp.full(2, 2)).obs[..., 3], axis=0).mean(axis=0) / (400 / 30 / 2 / 50)
    np.testing.assert_allclose(gain, [-0.2, -0.2 + 26 * 4 / 30 / 4.96], atol=0.1)


def test_gravity_is_refused_where_gymnasium_refuses_it():
    with pytest.raises(ValueError, match="between -12 and 0"):
        jaxenv.make("LunarLander-v3", gravity=9.8)
