import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces
from jaxenv.wrappers import ActionRepeat, FlattenObservation, FrameStack, PixelObservation, TransformObservation
from tests.helpers import Counter, close, counters, equal, key, play, scan


class Fading(Counter):
    def render(self, state):
        return jnp.full((8, 8, 3), 10 * state[0], jnp.uint8)


def test_a_stack_holds_nothing_from_the_old_episode():
    ts = play(FrameStack(counters([3.0, 9.0]), 4), 4)
    equal(ts.final_obs[2, :, :, 0], [[0, 1, 2, 3], [0, 1, 2, 3]])
    equal(ts.obs[2, :, :, 0], [[0, 0, 0, 0], [0, 1, 2, 3]])
    equal(ts.obs[3, :, :, 0], [[0, 0, 0, 1], [1, 2, 3, 4]])


def test_reset_where_clears_only_those_stacks():
    envs = FrameStack(counters([9.0, 9.0]), 2)
    state, _ = scan(envs, envs.reset(key())[0], 2)
    equal(envs.reset_where(state, np.array([True, False]))[1][..., 0], [[0, 0], [1, 2]])


def test_stacked_discrete_observations_stay_discrete():
    envs = FrameStack(jaxenv.make_vec("Blackjack-v1", 2), 3)
    assert envs.observation_space == spaces.Tuple(spaces.MultiDiscrete([n] * 3) for n in (32, 11, 2))
    assert jax.vmap(envs.observation_space.contains)(envs.reset(key())[1]).all()


def test_flattening_agrees_with_gymnasium():
    parts = [spaces.Discrete(3, start=1), spaces.MultiDiscrete([[2, 3]]), spaces.MultiBinary(2)]
    space = spaces.Dict(b=spaces.Box(-1, 1, (2, 2)), a=spaces.Tuple(parts))
    member = space.sample(key())
    envs = FlattenObservation(TransformObservation(counters([9.0]), lambda _: member, space))
    theirs = spaces.to_gymnasium(space)
    equal(envs.reset(key())[1][0], gymnasium.spaces.flatten(theirs, jax.device_get(member)))
    assert envs.observation_space == spaces.from_gymnasium(gymnasium.spaces.flatten_space(theirs))


def test_a_transform_sees_one_observation_and_the_final_one_too():
    envs = TransformObservation(counters([2.0]), lambda obs: 10 * obs[0])
    assert envs.observation_space == spaces.Box(-np.inf, np.inf, ())
    ts = play(envs, 2)
    equal(ts.obs[:, 0], [10, 0])
    equal(ts.final_obs[:, 0], [10, 20])


def test_a_transform_must_fit_the_space_it_is_given():
    with pytest.raises(ValueError, match=r"new observation must have shape \(2,\)"):
        TransformObservation(counters([2.0]), lambda obs: obs, spaces.Box(0, 1, (2,))).reset(key())


def test_the_final_picture_shows_the_last_state():
    envs = PixelObservation(jaxenv.vectorize(Fading(), 2, per_env={"goal": [2.0, 9.0]}), (4, 6), grayscale=True)
    assert envs.observation_space == spaces.Box(0, 255, (4, 6), np.uint8)
    ts = play(envs, 3)
    equal(ts.obs[:, :, 0, 0].T, [[10, 0, 10], [10, 20, 0]])
    equal(ts.final_obs[:, :, 0, 0].T, [[10, 20, 10], [10, 20, 30]])


def test_final_pictures_when_some_of_many_episodes_end():
    carts = jaxenv.make_vec("CartPole-v1", 200, devices=jax.devices())
    envs = PixelObservation(carts, (12, 16))
    state, _ = envs.reset(key())
    for _ in range(9):
        before, (state, ts) = state, envs.step(state, np.ones(200, int))
    assert 30 < ts.done.sum() < 170  # More than one group on each device.
    small = jaxenv.make("CartPole-v1", render_size=(12, 16))

    def last_picture(i):
        return small.render(small.step(key(), envs.instance(before, i)[1], 1)[0])

    equal(ts.final_obs, jax.jit(jax.vmap(last_picture))(np.arange(200)))


def test_pixels_outside_action_repeat_show_the_last_step_taken():
    ts = play(PixelObservation(ActionRepeat(jaxenv.vectorize(Fading(), 1), 5)), 1)
    equal(ts.final_obs, np.full((1, 1, 8, 8, 3), 30))
    assert not ts.obs.any()


def test_pixels_of_a_built_in_env_are_its_rendering():
    envs = PixelObservation(jaxenv.make_vec("Pendulum-v1", 2), (24, 32))
    state, obs = envs.reset(key())
    env, env_state = envs.instance(state, 1)
    assert np.abs(jax.jit(env.replace(render_size=(24, 32)).render)(env_state) - obs[1].astype(int)).max() <= 1


class Filmed(Fading):
    """Each camera shows its number times 100, and the steps."""

    def render_camera(self, state, camera=None, *, size=None, kind="rgb"):
        value = 100 * {None: 0, "side": 1, 2: 2}[camera] + state[0]
        channels, dtype = {"rgb": ((3,), np.uint8), "depth": ((), np.float32), "segmentation": ((2,), np.int32)}[kind]
        return jnp.full((*(size or (8, 8)), *channels), value, dtype)


def test_several_cameras_and_kinds_beside_the_state_under_a_stack():
    inner = jaxenv.vectorize(Filmed(), 4, per_env={"goal": [2.0, 9.0] * 2}, devices=jax.devices()[:2])
    options = {"camera": ["side", 2], "kind": ["rgb", "depth"], "state_key": "state"}
    envs = FrameStack(PixelObservation(inner, (4, 6), grayscale=True, **options), 2)
    grey, depth = spaces.Box(0, 255, (2, 4, 6), np.uint8), spaces.Box(0, np.inf, (2, 4, 6))
    pictures = {"pixels/side": grey, "pixels/2": grey, "depth/side": depth, "depth/2": depth}
    assert envs.observation_space == spaces.Dict({**pictures, "state": FrameStack(inner, 2).observation_space})
    ts = play(envs, 2)
    for name, offset in {"pixels/side": 100, "pixels/2": 200, "depth/side": 100, "depth/2": 200, "state": 0}.items():
        obs, final_obs = (x[name][1, :2].reshape(2, 2, -1)[..., 0] - offset for x in (ts.obs, ts.final_obs))
        equal(obs, [[0, 0], [1, 2]])
        equal(final_obs, [[1, 2], [1, 2]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"camera": np.int64(2)}, spaces.Box(0, 255, (8, 8, 3), np.uint8)),
        ({"kind": "segmentation"}, spaces.Box(-1, 2**31 - 1, (8, 8, 2), np.int32)),
        ({"kind": ["depth"]}, spaces.Dict({"depth": spaces.Box(0, np.inf, (8, 8))})),
        ({"camera": [2]}, spaces.Dict({"pixels/2": spaces.Box(0, 255, (8, 8, 3), np.uint8)})),
    ],
)
def test_only_a_list_makes_a_dict_of_pictures(options, expected):
    assert PixelObservation(jaxenv.vectorize(Filmed(), 2), **options).observation_space == expected


@pytest.mark.slow
def test_a_dict_of_pictures_keeps_the_contract_and_goes_through_an_export():
    def wrap(envs):
        return PixelObservation(envs, (4, 6), camera=["side", 2], kind=["rgb", "segmentation"], state_key="state")

    jaxenv.check_wrapper(wrap, Filmed())
    exported = jaxenv.to_gymnasium(wrap(jaxenv.vectorize(Filmed(), 2)))
    exported.reset(seed=0)
    obs = exported.step(exported.action_space.sample())[0]
    assert obs in exported.observation_space
    equal(obs["segmentation/side"], np.full((2, 4, 6, 2), 101))


@pytest.mark.parametrize(
    ("env", "options", "error", "message"),
    [
        (Fading(), {"camera": 0}, ValueError, "camera=0 needs a native env with cameras.* Fading only has"),
        (Fading(), {"kind": ["rgb", "depth"]}, ValueError, "kind='depth' needs a native env with cameras"),
        (Filmed(), {"kind": "dept"}, ValueError, "Did you mean 'depth'"),
        (Filmed(), {"camera": 1.5}, TypeError, "a name or a number"),
        (Filmed(), {"camera": True}, TypeError, "a name or a number"),
        (Filmed(), {"camera": []}, ValueError, "at least one"),
        (Filmed(), {"camera": [2, "2"]}, ValueError, "each only once"),
        (Filmed(), {"kind": "depth", "grayscale": True}, ValueError, "Leave grayscale out"),
        (Filmed(), {"state_key": True}, TypeError, "must be a name"),
        (Filmed(), {"state_key": "pixels"}, ValueError, "the name of a picture"),
    ],
)
def test_pictures_that_cannot_be_had_are_refused(env, options, error, message):
    with pytest.raises(error, match=message):
        PixelObservation(jaxenv.vectorize(env, 2), **options)


@pytest.mark.slow
def test_a_mujoco_task_gives_each_cameras_own_pictures_and_refuses_others():
    carts = jaxenv.make_vec("dm_control/cartpole-swingup-v0", 2)
    envs = PixelObservation(carts, (16, 24), camera=["lookatcart"], kind=["depth", "segmentation"])
    state, obs = jax.jit(envs.reset)(key())
    env, env_state = envs.instance(state, 1)
    for kind in ("depth", "segmentation"):
        close(obs[f"{kind}/lookatcart"][1], env.render_camera(env_state, 1, size=(16, 24), kind=kind), 1e-3)
    assert envs.observation_space.contains(jax.tree.map(lambda x: x[0], obs))
    with pytest.raises(ValueError, match="lookatcart"):
        PixelObservation(carts, (16, 24), camera="lookatcar")
    with pytest.raises(ValueError, match=r"100,?000"):
        PixelObservation(carts, (100_000, 24))


def test_pixels_need_a_renderer():
    with pytest.raises(NotImplementedError, match="render"):
        PixelObservation(counters([2.0]))
