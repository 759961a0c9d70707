import functools

import chex
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxenv
from jaxenv import spaces
from jaxenv.core.random import Purpose, instance_streams
from jaxenv.native.instance import Instance
from tests.helpers import Counter, Noisy, close, counters, equal, idle, key, play, random_policy, scan, types_of


def random_scale(key):
    return {"scale": jax.random.uniform(key, minval=2, maxval=3)}


def test_the_step_that_reaches_the_limit():
    ts = play(jaxenv.vectorize(Counter(), 1), 9)
    equal(ts.final_obs[:, 0, 0], [1, 2, 3] * 3)
    equal(ts.obs[:, 0, 0], [1, 2, 0] * 3)
    equal(ts.truncated[:, 0], [False, False, True] * 3)
    equal(ts.episode_return[:, 0], [1, 2, 3] * 3)
    equal(ts.episode_length[:, 0], [1, 2, 3] * 3)
    equal(ts.info["count"][:, 0], [1, 2, 3] * 3)
    assert ts.active.all()
    assert not ts.terminated.any()


def test_both_flags_can_be_true():
    ts = play(counters([3.0, 4.0], max_episode_steps=3), 3)
    equal(ts.terminated[2], [True, False])
    equal(ts.truncated[2], [True, True])


@pytest.mark.parametrize(
    ("options", "ends"), [({}, 2), ({"max_episode_steps": 2}, 3), ({"max_episode_steps": None}, 0)]
)
def test_the_limit_is_inherited_replaced_or_off(options, ends):
    assert play(jaxenv.vectorize(Counter(), 1, **options), 6).done.sum() == ends


def test_an_envs_own_truncation_ends_the_episode():
    class GivesUp(Counter):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(truncated=state[0] == 2)

    equal(play(jaxenv.vectorize(GivesUp(), 1), 4).obs[:, 0, 0], [1, 0, 1, 0])


def test_a_masked_instance_stands_still():
    envs = jaxenv.vectorize(Counter(), 2)
    state, _ = scan(envs, envs.reset(key())[0], 2)
    state, ts = envs.step(state, jnp.ones(2, int), mask=jnp.array([True, False]))
    equal(ts.active, [True, False])
    equal(ts.obs, [[0], [2]])
    equal(ts.final_obs, [[3], [2]])
    equal(ts.reward, [1, 0])
    equal(ts.done, [True, False])
    equal(ts.episode_return, [3, 2])
    equal(ts.episode_length, [3, 2])
    equal(ts.info["count"], [3, 0])
    equal(envs.observe(state), ts.obs)


@given(st.lists(st.lists(st.sampled_from("..ssssr"), min_size=3, max_size=3), min_size=25, max_size=25))
def test_any_mix_of_steps_pauses_and_resets_matches_one_instance_at_a_time(script):
    """The reference draws each start when it is needed, with no spares and no batch."""
    envs = jaxenv.vectorize(Noisy(), 3, randomize=random_scale)
    alone, streams = envs.template, instance_streams(key(), Purpose.INSTANCES, 3)
    start, advance = jax.jit(Instance.start), jax.jit(Instance.advance)
    episodes, numbers, lengths = [start(alone, stream, 0) for stream in streams], [0] * 3, [0] * 3
    state, _ = envs.reset(key())
    for orders in np.array(script):
        state, ts = envs.step(state, idle(envs), orders == "s")
        state, obs = envs.reset_where(state, orders == "r")
        for i, order in enumerate(orders):
            ended = order == "r"
            if order == "s":
                episodes[i], own = advance(alone, episodes[i], streams[i], numbers[i], lengths[i], jnp.zeros(1))
                lengths[i], ended = lengths[i] + 1, own.done
                close(np.asarray(ts.final_obs)[i], own.obs)
            if ended:
                numbers[i], lengths[i] = numbers[i] + 1, 0
                episodes[i] = start(alone, streams[i], numbers[i])
        close(obs, [episode.obs for episode in episodes])


def test_reset_where_clears_the_totals_and_leaves_the_others():
    envs = jaxenv.vectorize(Counter(), 2)
    state, _ = scan(envs, envs.reset(key())[0], 1)
    state, obs = envs.reset_where(state, jnp.array([True, False]))
    equal(obs, [[0], [1]])
    _, ts = envs.step(state, idle(envs))
    equal(ts.episode_return, [1, 2])
    equal(ts.episode_length, [1, 2])


def test_reset_where_with_a_key_restarts_those_streams():
    envs = jaxenv.vectorize(Noisy(), 2)
    state, _ = scan(envs, envs.reset(key(0))[0], 10)
    restarted, _ = envs.reset_where(state, jnp.array([True, False]), key(5))
    obs = scan(envs, restarted, 20)[1].obs
    equal(obs[:, 0], play(envs, 20, seed=5).obs[:, 0])
    equal(obs[:, 1], scan(envs, state, 20)[1].obs[:, 1])


def test_every_reset_is_a_fresh_draw():
    starts = [play(jaxenv.make_vec("CartPole-v1", 64, max_episode_steps=1), 50, seed).obs for seed in (0, 1)]
    assert len(np.unique(np.reshape(starts, (-1, 4)), axis=0)) == 2 * 64 * 50


def test_a_stream_depends_on_the_key_and_the_instance_alone():
    few, many = (play(jaxenv.vectorize(Noisy(), n), 20) for n in (2, 32))
    close(few.obs, many.obs[:, :2])
    chex.assert_trees_all_equal(many, play(jaxenv.vectorize(Noisy(), 32), 20))


def test_raw_and_other_keys_work():
    envs = jaxenv.vectorize(Noisy(), 2)
    equal(envs.reset(jax.random.PRNGKey(3))[1], envs.reset(key(3))[1])
    assert np.unique(envs.reset(jax.random.key(3, impl="rbg"))[1][:, 0]).size == 2


def test_per_env_values_are_kept_and_random_ones_drawn_at_every_reset():
    envs = jaxenv.vectorize(Noisy(), 2, per_env={"end_rate": [0, 1]}, randomize=random_scale)
    state, ts = scan(envs, envs.reset(key())[0], 10)
    equal(ts.done, [[False, True]] * 10)
    assert [np.unique(ts.obs[:, i, 1]).size for i in (0, 1)] == [1, 10]
    equal(ts.final_obs[1:, 1, 1], ts.obs[:-1, 1, 1])  # A step uses the values that its episode began with.
    env, position = jax.jit(envs.instance)(state, 1)
    equal([position, env.scale, env.end_rate], [*ts.obs[-1, 1], 1])


@pytest.mark.parametrize(
    "build",
    [
        lambda scale: jaxenv.vectorize(Noisy(scale, 1.0), 2),
        lambda scale: jaxenv.vectorize(Noisy(end_rate=1.0), 2, per_env={"scale": jnp.full(2, scale)}),
        lambda scale: jaxenv.vectorize(Noisy(end_rate=1.0), 2, randomize=lambda key: {"scale": scale}),
    ],
    ids=["field", "per_env", "randomize"],
)
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["concrete", "traced"])
@pytest.mark.sampled
def test_a_start_drawn_ahead_is_not_used_once_the_parameters_change(build, wrap):
    @wrap
    def restart(scale, state, mask):
        return build(scale).reset_where(state, mask)

    state, _ = restart(1.0, build(1.0).reset(key())[0], jnp.array([True, False]))  # Instance 1 now has a spare.
    _, obs = restart(100.0, state, jnp.array([False, True]))
    assert obs[1, 0] >= 100


def test_a_start_drawn_ahead_follows_a_table_inside_a_nested_jit():
    class Levels(Counter):
        table: np.ndarray = jaxenv.field(default=np.zeros(2, np.float32), static=True)

        def reset(self, key):
            start = jax.jit(lambda key: jax.random.choice(key, self.table, (1,)))(key)
            return start, start

    before, after = (jaxenv.vectorize(Levels(table=np.full(2, n, np.float32)), 2) for n in (10, 50))
    state, _ = before.reset_where(before.reset(key())[0], jnp.array([True, False]))
    equal(after.reset_where(state, jnp.array([False, True]))[1], [[10], [50]])


def test_an_instance_does_not_inherit_a_cached_property():
    class Cached(Counter):
        @functools.cached_property
        def double(self):
            return 2 * self.goal

    env = Cached(goal=1.0)
    assert env.double == 2
    envs = jaxenv.vectorize(env, 1, per_env={"goal": [3.0]})
    assert envs.instance(envs.reset(key())[0], 0)[0].double == 6


def test_grad_reaches_a_start_that_was_drawn_ahead():
    def restart(scale, state, mask):
        return jaxenv.vectorize(Noisy(scale), 2).reset_where(state, mask)

    state, _ = jax.jit(restart)(1.0, jaxenv.vectorize(Noisy(), 2).reset(key())[0], jnp.array([True, False]))
    start, slope = jax.value_and_grad(lambda scale: restart(scale, state, jnp.array([False, True]))[1][1, 0])(1.0)
    close(slope, start)


@pytest.mark.parametrize("num_devices", [2, None])
@pytest.mark.sampled
def test_grad_through_a_rollout_matches_finite_differences(num_devices):
    def total_reward(g, gain):
        devices = num_devices and jax.devices()[:num_devices]
        envs = jaxenv.make_vec("Pendulum-v1", 4, g=g, max_episode_steps=4, devices=devices)
        _, traj = jaxenv.rollout(envs, envs.reset(key())[0], lambda _, obs: gain * obs[:, 1:2], key(), 10)
        return traj.reward.sum()

    with jax.enable_x64(True):
        slopes = jax.jit(jax.grad(total_reward, (0, 1)))(10.0, 0.5)
        total = jax.jit(total_reward)
        differences = [total(10.01, 0.5) - total(9.99, 0.5), total(10.0, 0.51) - total(10.0, 0.49)]
        close(slopes, np.array(differences) / 0.02, 1e-3)


@pytest.mark.parametrize("num_devices", [None, 2])
@pytest.mark.sampled
def test_an_outer_vmap_over_seeds_and_parameters(num_devices):
    def run(seed, scale):
        envs = jaxenv.vectorize(Noisy(scale), 4, devices=num_devices and jax.devices()[:num_devices])
        return play(envs, 20, seed).obs

    together = jax.jit(jax.vmap(run))(jnp.array([0, 1]), jnp.array([1.0, 2.0]))
    close(together, [run(0, 1.0), run(1, 2.0)])


@pytest.mark.parametrize(
    "devices",
    [
        lambda: jax.devices()[3],
        lambda: jax.devices()[:2],
        lambda: jax.devices(),
        lambda: jax.make_mesh((2, 2), ("host", "chip"), (jax.sharding.AxisType.Explicit,) * 2),
    ],
    ids=["1", "2", "4", "mesh"],
)
@pytest.mark.every_jax
@pytest.mark.sampled
def test_trajectories_do_not_depend_on_the_devices(devices):
    def run(devices):
        envs = jaxenv.vectorize(
            Noisy(), 8, devices=devices, per_env={"end_rate": jnp.linspace(0, 1, 8)}, randomize=random_scale
        )
        state, _ = envs.reset_where(envs.reset(key())[0], jnp.arange(8) < 3)
        return envs, jaxenv.rollout(envs, state, random_policy(envs), key(1), 30)[1]

    envs, split = run(devices())
    assert split.obs.sharding.shard_shape(split.obs.shape) == (30, 8 // envs.mesh.size, 2)
    chex.assert_trees_all_close(jax.device_get(split), jax.device_get(run(None)[1]), rtol=1e-5, atol=1e-5)


def test_a_global_mesh_must_have_automatic_axes():
    def run(axis_type):
        with jax.set_mesh(mesh := jax.make_mesh((2,), ("x",), (axis_type,))):
            return play(jaxenv.vectorize(Counter(), 2, devices=mesh), 3).done.sum()

    assert run(jax.sharding.AxisType.Auto) == 2
    with pytest.raises(ValueError, match=r"AxisType\.Auto"):
        run(jax.sharding.AxisType.Explicit)


def test_devices_do_not_talk_to_each_other_in_a_rollout():
    envs = jaxenv.make_vec("CartPole-v1", 8, devices=jax.devices())
    collect = jax.jit(lambda state: jaxenv.rollout(envs, state, random_policy(envs), key(), 5))
    program = collect.lower(envs.reset(key())[0]).compile().as_text()
    assert not any(name in program for name in ("all-reduce", "all-gather", "all-to-all", "collective-permute"))


def test_steps_across_a_reset_and_a_new_parameter_trace_once():
    step = jax.jit(chex.assert_max_traces(lambda envs, state: envs.step(state, idle(envs))[0], 1))
    state, _ = jaxenv.vectorize(Counter(), 2).reset(key())
    for goal in range(1, 6):
        state = step(jaxenv.vectorize(Counter(goal), 2), state)


def test_the_program_does_not_grow_with_the_batch_or_the_rollout():
    def lines(num_envs, num_steps):
        envs = jaxenv.make_vec("CartPole-v1", num_envs)
        return jax.jit(lambda: play(envs, num_steps)).lower().as_text().count("\n")

    assert lines(8, 10) == lines(8192, 1000)


def test_nan_in_one_instance_leaves_the_others_alone():
    envs = jaxenv.make_vec("Pendulum-v1", 1024, max_episode_steps=5)
    clean, spoiled = (play(envs, 12, actions=idle(envs).at[7].set(value)) for value in (0, np.nan))
    assert spoiled.truncated[:, 7].all()
    assert np.isfinite(spoiled.obs).all()
    equal(np.delete(spoiled.obs, 7, axis=1), np.delete(clean.obs, 7, axis=1))


def test_the_state_is_plain_arrays_even_if_the_env_keeps_a_key():
    class KeepsKey(Noisy):
        def reset(self, key):
            return {"key": key}, jnp.zeros(2)

        def step(self, key, state, action):
            kept, used = jax.random.split(state["key"])
            return {"key": kept}, jaxenv.TimeStep(obs=jax.random.normal(used, (2,)), reward=0, terminated=False)

    envs = jaxenv.vectorize(KeepsKey(), 2, max_episode_steps=2)
    state, _ = envs.reset(key())
    restored = flax.serialization.from_bytes(state, flax.serialization.to_bytes(state))
    equal(scan(envs, restored, 5)[1].obs, scan(envs, state, 5)[1].obs)


def test_python_scalars_in_a_state_keep_one_type(x64):
    class Sloppy(Counter):
        def reset(self, key):
            return (0, 0.0), [0.0]

        def step(self, key, state, action):
            return (state[0] + 1, 2.0), jaxenv.TimeStep(obs=jnp.ones(1), reward=action, terminated=False)

    envs = jaxenv.vectorize(Sloppy(), 2)
    state, _ = envs.reset(key())
    assert types_of(envs.step(state, idle(envs))[0]) == types_of(state)


def test_several_agents_have_a_reward_each():
    class Pair(Counter):
        num_agents = 2
        observation_space = spaces.Box(0, 9, (2, 1))
        action_space = spaces.MultiDiscrete([2, 2])

        def reset(self, key):
            return jnp.zeros((2, 1)), jnp.zeros((2, 1))

        def step(self, key, state, action):
            return state + 1, jaxenv.TimeStep(obs=state + 1, reward=jnp.array([1, -1]), terminated=False)

    jaxenv.check_env(Pair(), num_steps=10)
    envs = jaxenv.vectorize(Pair(), 3)
    equal(play(envs, 4).episode_return[:, 0], [[1, -1], [2, -2], [3, -3], [1, -1]])
    equal(jaxenv.evaluate(envs, random_policy(envs), key(), 4).returns, [[3, -3]] * 4)


def test_envs_are_a_context_manager():
    with jaxenv.make_vec("CartPole-v1", 2) as envs:
        assert envs.reset(key())[1].shape == (2, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_envs": 4.0}, "num_envs must be an int"),
        ({"max_episode_steps": -1}, "at least 1"),
        ({"devices": 2}, "must be JAX devices"),
        ({"per_env": {"max_speed": np.ones(4)}}, "per_env cannot vary Pendulum.max_speed, which is static"),
        ({"per_env": {"m": np.ones(3)}}, r"per_env\['m'\] must have shape \(4,\)"),
        ({"per_env": {"dtt": np.ones(4)}}, "Did you mean 'dt'"),
        ({"randomize": lambda key: {"max_torque": 1.0}}, "randomize cannot vary"),
        ({"randomize": lambda key: {"g": jnp.ones(4)}}, "a value for one instance"),
        ({"randomize": {"g": 1.0}}, "must be a function"),
        ({"randomize": lambda key: {"g": 1.0}, "per_env": {"g": np.ones(4)}}, "both per_env and randomize"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxenv.make_vec("Pendulum-v1", **{"num_envs": 4, **options})


def test_a_batch_must_divide_over_the_devices():
    with pytest.raises(ValueError, match=r"num_envs=6 does not divide over 4 devices.*such as 8"):
        jaxenv.make_vec("CartPole-v1", 6, devices=jax.devices())


@pytest.mark.parametrize(
    ("env_id", "call", "message"),
    [
        ("CartPole-v1", lambda e, s: e.step(s, jnp.zeros((4, 1), int)), r"shape \(4,\).*Discrete\(2\).*\(4, 1\)"),
        ("CartPole-v1", lambda e, s: e.step(s, jnp.zeros(4)), "an integer dtype.*float32"),
        ("Pendulum-v1", lambda e, s: e.step(s, jnp.zeros(4)), r"shape \(4, 1\)"),
        ("Pendulum-v1", lambda e, s: e.step(s, jnp.zeros((4, 1), int)), "a floating dtype"),
        ("CartPole-v1", lambda e, s: e.step(s, {"a": 1}), "must be an array"),
        ("CartPole-v1", lambda e, s: e.step(s, idle(e), jnp.arange(4)), "mask must be a bool array"),
        ("CartPole-v1", lambda e, s: e.step((s, None), idle(e)), "state, obs = envs.reset"),
        ("CartPole-v1", lambda e, s: e.reset(jax.random.split(key(), 4)), "one PRNG key"),
        ("CartPole-v1", lambda e, s: e.render(s, 4), "no instance 4"),
        ("CartPole-v1", lambda e, s: jaxenv.make_vec("CartPole-v1", 2).observe(s), "the envs have 2"),
    ],
)
def test_bad_calls_are_refused_while_tracing(env_id, call, message):
    envs = jaxenv.make_vec(env_id, 4)
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        jax.eval_shape(lambda: call(envs, envs.reset(key())[0]))


def test_a_state_that_changes_type_is_named():
    class Drifts(Counter):
        def reset(self, key):
            return jnp.zeros(1, int), jnp.zeros(1)

        def step(self, key, state, action):
            return super().step(key, state + 0.5, action)

    with pytest.raises(TypeError, match="state has dtype int32 after reset and float32 after step"):
        play(jaxenv.vectorize(Drifts(), 2), 1)


class WithoutWalls(jaxenv.Env):
    walls: jax.Array = jaxenv.field(default_factory=lambda: np.zeros((0, 2), np.float32))

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        return self.walls, jnp.zeros(1)

    def step(self, key, walls, action):
        return walls + self.walls, jaxenv.TimeStep(obs=walls.sum()[None] + action, reward=0.0, terminated=False)


@pytest.mark.every_jax
def test_empty_arrays_in_a_field_and_in_the_state_on_several_devices():
    envs = jaxenv.vectorize(WithoutWalls(), 4, devices=jax.devices()[:2])
    state, ts = envs.step(envs.reset(key())[0], jnp.array([0, 1, 1, 0]))
    equal(ts.obs[:, 0], [0, 1, 1, 0])
    assert envs.instance(state, 3)[1].shape == (0, 2)
