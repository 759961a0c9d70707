"""Gymnasium's MuJoCo envs, played and copied for comparison. `benchmarks/fidelity.py` uses this too."""

import copy
import functools
import warnings
from unittest import mock

import gymnasium
import jax
import mujoco
import numpy as np

from tests.helpers import BUILT_IN_IDS, SPATIAL_IDS, SPATIAL_V4_IDS, V4_IDS, assert_errors_within, optimized

PLANAR_IDS = [env_id for env_id in BUILT_IN_IDS if env_id.endswith("-v5") and env_id not in SPATIAL_IDS]
PLANAR_V4_IDS = [env_id for env_id in V4_IDS if env_id not in SPATIAL_V4_IDS]
mujoco.set_mju_user_warning(lambda text: None)  # Or it would write a log file for each deprecated XML attribute.


def made_by_gymnasium(env_id, **keywords):
    """Gymnasium refuses Pusher-v4 on MuJoCo 3 and later, so it gets MuJoCo 2's margins and softness here.

    `test_v4.py` holds it against steps that MuJoCo 2 itself took.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        if env_id != "Pusher-v4":
            return gymnasium.make(env_id, **keywords)
        with mock.patch.object(mujoco, "__version__", "2.3.7"):
            env = gymnasium.make(env_id, **keywords)
    model = env.unwrapped.model
    model.geom_margin /= 2
    body = model.body("object")
    body.invweight0[0] = 2 / 3 / (body.mass[0] + model.dof_armature[body.dofadr[0]])  # It slides along two axes.
    return env


def real_env(env_id, **keywords):
    """Gymnasium's. The humanoids' solver stops early, so in three dimensions Newton's is run to convergence."""
    env = made_by_gymnasium(env_id, **keywords).unwrapped
    if env_id in SPATIAL_IDS + SPATIAL_V4_IDS:
        options = env.model.opt
        options.solver, options.iterations, options.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 200, 1e-14
    if env_id == "Pusher-v4":  # Its stiff contacts magnify the error of MuJoCo's search for them.
        options.ccd_iterations, options.ccd_tolerance = 1000, 1e-12
    return env


def random_actions(env):
    return lambda obs, t: env.action_space.sample()


def saturated_actions(env):
    """Each is held for 8 steps."""
    held = np.sign([env.action_space.sample() for _ in range(999)]) * env.action_space.high
    return lambda obs, t: held[t // 8 % len(held)]


def real_steps(env, policy, count, *, stop_when_done=True, length=200):
    """Steps of the real env, as arrays. Unless `stop_when_done`, it goes on for `length` steps after a fall."""
    env, rows, done, t = env.unwrapped, [], True, 0
    env.reset(seed=0)
    env.action_space.seed(0)
    act = policy(env)
    for i in range(count):
        if done:
            (obs, _), t = env.reset(), 0
        rows.append(_real_step(env, act(obs, i)))
        obs, t = rows[-1]["obs"], t + 1
        done = t == length or (rows[-1]["terminated"] and stop_when_done)
    return _stacked(rows)


def real_steps_from(env, qpos, qvel, actions):
    """One step from each of these states."""
    rows = []
    for *state, action in zip(qpos, qvel, actions, strict=True):
        env.set_state(*state)
        rows.append(_real_step(env, action))
    return _stacked(rows)


def pushes(env, count):
    """Steps of Pusher in which the arm meets the object, which random actions hardly ever do."""
    draw, (low, high), starts = np.random.default_rng(0), env.model.jnt_range[:7].T, []
    while len(starts) < count:
        env.set_state(qpos := np.r_[draw.uniform(low, high), np.zeros(4)], qvel := np.zeros(11))
        offset = env.get_body_com("tips_arm") - env.get_body_com("object")
        if abs(offset[2]) < 0.1:
            qpos[7:9], qvel[:7] = offset[1::-1] + draw.uniform(-0.15, 0.15, 2), draw.normal(0, 0.3, 7)
            env.set_state(qpos, qvel)
            if _bodies_touch(env) and env.data.contact.dist.min() > -0.01:
                starts.append((qpos, qvel, draw.uniform(-2, 2, 7).astype(np.float32)))
    return real_steps_from(env, *zip(*starts, strict=True))


def _real_step(env, action):
    row = {"qpos": env.data.qpos.copy(), "qvel": env.data.qvel.copy(), "action": action}
    row["lagging"] = {name: getattr(env.data, name).copy() for name in ("xpos", "subtree_com")}  # For rewards.
    obs, reward, terminated, _, info = env.step(action)
    row |= {"next_qpos": env.data.qpos.copy(), "next_qvel": env.data.qvel.copy(), "self_contact": _bodies_touch(env)}
    return {**row, "obs": obs, "reward": reward, "terminated": terminated, "info": copy.deepcopy(info)}


def _bodies_touch(env):
    return (env.model.geom_bodyid[env.data.contact.geom] > 0).all(axis=1).any()


def _stacked(rows):
    return jax.tree.map(lambda *values: np.array(values), *rows)


def our_steps(env, real):
    """The state and the TimeStep after each of those steps."""

    return jax.device_get(_steps(env, real["qpos"], real["qvel"], real["action"], real.get("lagging", {})))


@optimized
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0, 0))
def _steps(env, qpos, qvel, action, lagging):
    state, _ = env.reset_to(qpos, qvel)
    state = state._replace(**{name: x for name, x in lagging.items() if getattr(state, name, None) is not None})
    return env.step(jax.random.key(0), state, action)


def assert_same_steps(env, real, tolerance, largest=None, for_outputs=None, outliers=0):
    """`tolerance` bounds the 99th percentile, and `largest`, by default ten times that, all but the `outliers`.

    `for_outputs` bounds what the TimeStep holds, relative to the largest number in each row, if that is above 1.
    """
    state, ts = our_steps(env, real)

    def check(ours, theirs, usual, is_relative=False):
        scale = np.abs(theirs).reshape(len(ours), -1).max(axis=1, initial=1) if is_relative else 1
        errors = np.abs(ours - theirs).reshape(len(ours), -1).max(axis=1) / scale
        assert_errors_within(errors, usual, max(largest or 10 * usual, usual), outliers)

    check(state.qvel, real["next_qvel"], tolerance)
    check(state.qpos, real["next_qpos"], tolerance)
    tolerance, is_relative = for_outputs or tolerance, for_outputs is not None
    check(ts.obs, real["obs"], tolerance, is_relative)
    info = dict(ts.info)
    assert info.keys() == real["info"].keys()
    for ours, theirs in [(ts.reward, real["reward"]), *((info[name], real["info"][name]) for name in info)]:
        check(ours, theirs, max(tolerance, 1e-6), is_relative)  # Gymnasium sums the control cost in float32.
    np.testing.assert_array_equal(ts.terminated, real["terminated"])
    assert not np.any(ts.status)


def joined(*steps):
    return jax.tree.map(lambda *parts: np.concatenate(parts), *steps)


def qvel_errors(env, real):
    return np.abs(our_steps(env, real)[0].qvel - real["next_qvel"]).max(axis=1)


def varied_steps(env_id, count):
    """For each kind of policy, that many steps."""
    env = real_env(env_id)
    return {
        "random": real_steps(env, random_actions, count),
        "saturated, fallen too": real_steps(env, saturated_actions, count, stop_when_done=False),
    }
