"""Noise, delays, and the parameters that a critic sees."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv import spaces
from jaxenv.training import PPOConfig, load, train
from jaxenv.wrappers import (
    ActionDelay,
    ActionRepeat,
    AgentsAsInstances,
    ObservationDelay,
    ObservationNoise,
    ParameterObservation,
    PixelObservation,
)
from tests.bridges import gym_envs
from tests.helpers import Counter, Noisy, close, compilations, counters, equal, key, play, random_policy


class Robot(jaxenv.Env):
    """Every entry counts the steps, and `info` has the action that was carried out."""

    max_episode_steps = 5
    observation_space = spaces.Dict.ordered(
        {
            "speeds": spaces.Box(0, 9, (2,)),
            "angle": spaces.Box(0, 9, ()),
            "gear": spaces.Discrete(9),
            "action_mask": spaces.Box(0, 9, (2,)),
            "privileged_state": spaces.Box(0, 9, (2,)),
        }
    )
    action_space = spaces.Box(1, 99, ())

    def reset(self, key):
        return jnp.int32(0), self.observe(0)

    def step(self, key, t, action):
        return t + 1, jaxenv.TimeStep(obs=self.observe(t + 1), reward=0.0, terminated=False, info={"action": action})

    def observe(self, t):
        return {name: jnp.full(part.shape, t, part.dtype) for name, part in self.observation_space.items()}


def robots(num_envs=2):
    return jaxenv.vectorize(Robot(), num_envs)


def drawn_scale(key):
    return {"scale": jax.random.uniform(key, minval=1, maxval=2)}


def noise_in(envs, seed=0):
    ts = play(envs, 10, seed, jnp.ones(envs.num_envs))
    return jax.tree.map(lambda x: (np.asarray(x).T - np.asarray(ts.episode_length).T).T, ts.final_obs), ts


@pytest.mark.parametrize(("distribution", "law"), [("normal", stats.norm()), ("uniform", stats.uniform(-1, 2))])
@pytest.mark.sampled
def test_noise_has_its_scale_and_is_independent(distribution, law):
    envs = ObservationNoise(robots(200), {"speeds": [0.1, 2], "angle": 0.5}, distribution=distribution)
    noise, ts = noise_in(envs)
    unit = np.dstack([noise["speeds"] / np.array([[[0.1, 2]]]), noise["angle"] / 0.5])
    firsts = ts.obs["angle"][4::5] / 0.5
    assert min(stats.kstest(x.ravel(), law.cdf).pvalue for x in [*np.moveaxis(unit, 2, 0), firsts]) > 1e-3
    assert np.abs(np.corrcoef(unit.swapaxes(1, 2).reshape(30, 200)) - np.eye(30)).max() < 0.3
    assert abs(np.corrcoef(firsts.ravel(), unit[4::5, :, 2].ravel())[0, 1]) < 0.2  # A reset draws anew.


@pytest.mark.slow
def test_one_scale_spares_the_critic_the_mask_and_whole_numbers():
    envs = ObservationNoise(robots(), 0.1)
    noise, _ = noise_in(envs)
    assert {name for name in noise if noise[name].any()} == {"speeds", "angle"}
    space, inner = envs.observation_space, Robot.observation_space
    assert {name for name in space if space[name] != inner[name]} == {"speeds", "angle"}
    assert (space["speeds"], space.order) == (spaces.Box(-np.inf, np.inf, (2,)), inner.order)


@pytest.mark.slow
def test_an_instances_noise_depends_on_the_key_and_its_number_alone_and_a_new_scale_compiles_nothing():
    first = jax.jit(lambda envs, key: envs.reset(key)[1])
    few, many = (ObservationNoise(jaxenv.vectorize(Counter(), count), 1.0) for count in (2, 4))
    equal(first(few, key(0)), first(many, key(0))[:2])
    seed = key(1)
    with compilations() as events:
        other, doubled = first(few, seed), first(few.replace(scale=2.0), seed)
    assert not events
    assert len(np.unique([first(few, key(0)), other])) == 4
    close(doubled, 2 * other)


def carried_out(envs, num_steps):
    """The steps under the actions 11, 12 and so on."""
    actions = jnp.tile(11.0 + jnp.arange(num_steps)[:, None], (1, envs.num_envs))
    return jax.lax.scan(envs.step, envs.reset(key())[0], actions)[1]


@pytest.mark.parametrize(("initial", "first"), [(None, 1), (7.0, 7)])
@pytest.mark.sampled
def test_an_action_arrives_late_and_never_in_the_next_episode(initial, first):
    ts = carried_out(ActionDelay(robots(), 2, initial_action=initial), 10)
    equal(ts.info["action"][:, 0], [first, first, 11, 12, 13, first, first, 16, 17, 18])


@pytest.mark.slow
def test_an_observation_arrives_late_and_never_in_the_next_episode():
    ts = carried_out(ObservationDelay(robots(), 2), 7)
    equal(ts.final_obs["gear"][:, 0], [0, 0, 1, 2, 3, 0, 0])
    equal(ts.obs["angle"][:, 0], [0, 0, 1, 2, 0, 0, 0])
    for name in ("privileged_state", "action_mask"):
        equal(ts.final_obs[name][..., 0], ts.episode_length)


def test_each_episode_draws_its_delays():
    ts = carried_out(ObservationDelay(ActionDelay(robots(100), (0, 2)), (1, 3), entries=["angle"]), 10)
    of_actions, of_obs = (np.asarray(ts.info[name]) for name in ("action_delay", "observation_delay"))
    for delays, values in [(of_actions, [0, 1, 2]), (of_obs, [1, 2, 3])]:
        equal(delays, np.repeat(delays[::5], 5, axis=0))
        equal(np.unique(delays), values)
        assert 0.5 < np.mean(delays[0] != delays[5]) < 0.8
    assert len(np.unique(3 * of_actions + of_obs)) == 9
    lengths = np.asarray(ts.episode_length)
    equal(ts.info["action"], np.where(lengths > of_actions, 11 + np.arange(10)[:, None] - of_actions, 1))
    equal(ts.final_obs["angle"], np.maximum(lengths - of_obs, 0))
    equal(ts.final_obs["gear"], lengths)


def test_a_critic_sees_the_parameters_of_the_episode_that_an_observation_belongs_to():
    inner = jaxenv.vectorize(Noisy(), 4, randomize=drawn_scale, per_env={"end_rate": jnp.linspace(0.2, 0.5, 4)})
    envs = ObservationNoise(ParameterObservation(ActionRepeat(inner, 2)), 0.1)
    assert envs.envs.names == ("end_rate", "scale")
    ts = play(envs, 12)
    assert ts.done.sum() > 10
    for obs in (ts.obs, ts.final_obs):  # Noisy observes its own scale.
        equal(obs["privileged_state"][..., 3], obs["privileged_state"][..., 1])
        close(obs["privileged_state"][..., 2], np.tile(np.linspace(0.2, 0.5, 4), (12, 1)))
        assert np.all(obs["state"] != obs["privileged_state"][..., :2])
    equal(ts.obs["privileged_state"][..., 3] != ts.final_obs["privileged_state"][..., 3], ts.done)


@pytest.mark.slow
def test_parameters_that_do_not_vary_show_the_envs_own_values():
    envs = ParameterObservation(jaxenv.vectorize(Noisy(), 4, randomize=drawn_scale), ["scale", "end_rate"])
    plain = envs.frozen(jax.eval_shape(envs.reset, key())[0], onto=jaxenv.vectorize(Noisy(scale=3.0), 1))
    close(plain.reset(key())[1]["privileged_state"][0, 2:], [3, 0.3])


def test_parameters_follow_a_critics_own_entry_and_may_be_arrays():
    envs = jaxenv.make_vec("Go1Walk-v0", 2, randomize=lambda key: {"gravity": jax.random.normal(key, (3,))})
    inner, space = envs.observation_space, ParameterObservation(envs).observation_space
    assert space["state"] == inner["state"]
    assert space["privileged_state"].shape == (inner["privileged_state"].shape[0] + 3,)


def sensed(envs):
    return ObservationDelay(ObservationNoise(ActionDelay(envs, (0, 2)), 0.1), (0, 2))


@pytest.mark.slow
@pytest.mark.parametrize("inside", [True, False])
def test_with_several_agents(inside):
    def wrap(envs):
        envs = AgentsAsInstances(envs) if inside else envs
        envs = sensed(ParameterObservation(envs, ["local_ratio"]))
        return envs if inside else AgentsAsInstances(envs)

    jaxenv.check_wrapper(wrap, jaxenv.make("SimpleSpread-v4"))


@pytest.mark.slow
def test_several_devices_give_the_same_steps():
    def collect(devices):
        options = {"randomize": drawn_scale, "per_env": {"end_rate": jnp.linspace(0.2, 0.5, 4)}, "devices": devices}
        envs = sensed(ParameterObservation(jaxenv.vectorize(Noisy(), 4, **options)))
        return jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(), 12)[1]

    chex.assert_trees_all_close(*jax.device_get([collect(None), collect(jax.devices()[:2])]), atol=1e-5)


@pytest.mark.slow
def test_bridged_envs_give_the_same_steps():
    with jaxenv.from_gym(gym_envs.Counter, 2, num_workers=0, max_episode_steps=3, info_keys=["action"]) as bridged:
        ours, theirs = (
            play(sensed(envs), 9, actions=jnp.ones(2, int)) for envs in (jaxenv.vectorize(Counter(), 2), bridged)
        )
        close([ours.obs, ours.final_obs], [theirs.obs, theirs.final_obs])
        equal(ours.info["action"], theirs.info["action"])
        with pytest.raises(TypeError, match="needs native envs"):
            ParameterObservation(bridged)


@pytest.mark.slow
def test_only_ppos_critic_reads_the_parameters_and_a_run_resumes_exactly(tmp_path):
    envs = sensed(ParameterObservation(jaxenv.vectorize(Noisy(), 8, randomize=drawn_scale), ["scale", "end_rate"]))
    config = PPOConfig(total_steps=128, num_steps=4, num_minibatches=2, hidden_sizes=(4,))
    options = {"progress": False, "curriculum": lambda progress: {"end_rate": 0.1 + 0.2 * progress.fraction}}
    whole = train(envs, config, **options)
    train(envs, config, run_dir=tmp_path, callback=lambda progress: progress.stop(), **options)
    train(envs, config, run_dir=tmp_path, resume=True, **options)
    chex.assert_trees_all_equal(load(tmp_path, envs).policy.weights, whole.policy.weights)
    obs = envs.reset(key())[1]
    other = {**obs, "privileged_state": obs["privileged_state"].at[:, 2].add(0.3)}
    equal(whole.policy(key(), other), whole.policy(key(), {"state": obs["state"]}))
    assert np.all(whole.policy.value(other) != whole.policy.value(obs))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ObservationNoise(robots(), -0.1), "scale must be a finite number"),
        (lambda: ObservationNoise(robots(), {"angle": np.nan}), r"scale\['angle'\] must be a finite"),
        (lambda: ObservationNoise(robots(), None), "scale must be a finite number"),
        (lambda: ObservationNoise(robots(), {"angel": 1}), "Did you mean 'angle'"),
        (lambda: ObservationNoise(robots(), {}), "at least one"),
        (lambda: ObservationNoise(robots(), {"gear": 1}), "Noise is for floats"),
        (lambda: ObservationNoise(robots(), {"speeds": [1, 2, 3]}), r"have shape \(2,\)"),
        (lambda: ObservationNoise(robots(), 1, distribution="gauss"), "distribution must be"),
        (lambda: ObservationNoise(counters([1.0]), {"x": 1}), "no dict"),
        (lambda: ObservationNoise(jaxenv.make_vec("Taxi-v4", 1), 1), "Noise is for floats"),
        (lambda: ActionDelay(robots(), -1), "at least 0"),
        (lambda: ActionDelay(robots(), 0.5), "must be an int"),
        (lambda: ActionDelay(robots(), (3, 1)), "second of steps must be at least 3"),
        (lambda: ActionDelay(robots(), (1, 2, 3)), "a pair"),
        (lambda: ActionDelay(robots(), 1, initial_action=0.0), "initial_action must be in"),
        (lambda: ActionDelay(robots(), 1, initial_action=np.ones(2)), "initial_action must have shape"),
        (lambda: ObservationDelay(robots(), 1, entries="angle"), "a list of names"),
        (lambda: ObservationDelay(robots(), 1, entries=["angel"]), "Did you mean 'angle'"),
        (lambda: ParameterObservation(robots()), "no parameter to show"),
        (lambda: ParameterObservation(counters([1.0]), ["gaol"]), "Did you mean 'goal'"),
        (lambda: ParameterObservation(counters([1.0]), ["max_episode_steps"]), "is static"),
        (lambda: ParameterObservation(PixelObservation(jaxenv.make_vec("Pendulum-v1", 1)), ["m"]), "state_key"),
    ],
)
def test_bad_input_is_refused_where_the_wrapper_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_an_order_that_would_undo_a_wrapper_is_refused():
    envs = jaxenv.make_vec("Pendulum-v1", 2, per_env={"m": np.array([1.0, 2.0])})
    for sensor in ObservationDelay(envs, 1), ObservationNoise(envs, 0.1):
        with pytest.raises(ValueError, match="Put that wrapper outside"):
            PixelObservation(ActionRepeat(sensor, 2))
    with pytest.raises(ValueError, match="for the critic alone"):
        train(jaxenv.wrappers.FlattenObservation(ParameterObservation(envs)))
