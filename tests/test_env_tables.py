"""The manual's tables of observations and bodies, as they are printed, against the envs and their originals."""

import functools
import re

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import jaxenv
from tests.helpers import ATARI_IDS, BUILT_IN_IDS, DM_IDS, ROBOT_IDS, ROOT, V4_IDS, close, equal, key, slow_but

# Gymnasium refuses Pusher-v4 on today's MuJoCo.
GYMNASIUM_IDS = [x for v4 in V4_IDS for x in (v4.replace("-v4", "-v5"), v4) if x != "Pusher-v4"]
NAMED_ROWS = {
    "Angle|Position": lambda data, name: data.joint(name).qpos,
    "Angular velocity|Velocity": lambda data, name: data.joint(name).qvel,
    "Motor torque": lambda data, name: data.joint(name).qfrc_actuator,
    **{f"`{x}`": lambda data, name, x=x: getattr(data.body(name), x) for x in ("cinert", "cvel", "cfrc_ext")},
}


def tables_in(section):
    """Each table's rows, after the paragraph that leads to it."""
    for lead, rows in re.findall(r"(.*)\n\n\|.*\n\|.*\n((?:\|.*\n)+)", section):
        yield lead, [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines()]


def names_in(text):
    return re.findall(r"`([^`]+)`", text)


@functools.cache
def printed():
    """The rows of each id's observation, and those of its bodies."""
    observations, bodies = {}, {}
    for section in (x for page in ROOT.glob("docs/families/*.md") for x in page.read_text().split("\n## ")):
        for lead, rows in tables_in(section):
            if lead.startswith("The observation"):
                ids = names_in(lead) or re.findall(r"^\| `(\S+-v\d)` ", section, re.MULTILINE)
                observations |= dict.fromkeys(ids, rows)
            elif lead.startswith("This is the model"):
                bodies |= dict.fromkeys(names_in(lead), rows)
    return observations, bodies


def picked(index, obs):
    return eval(index.strip("`"), {"obs": obs})


def test_each_env_has_a_table_that_names_each_entry_of_its_observation_once():
    for env_id in BUILT_IN_IDS:
        env, (observations, bodies) = jaxenv.make(env_id), printed()
        assert (env_id in bodies) == hasattr(env, "model_info"), env_id
        if env_id != "Taxi-v4":
            space = env.observation_space
            parts = dict(space.items()) if isinstance(space, jaxenv.spaces.Dict) else space
            counts = jax.tree.map(lambda x: np.zeros(len(x) if isinstance(x, jaxenv.spaces.Tuple) else x.shape), parts)
            for index, *_ in observations[env_id]:
                exec(f"{index.strip('`')} += 1", {"obs": counts})
            assert all((x == 1).all() for x in jax.tree.leaves(counts)), env_id


def test_the_table_of_taxi_decodes_as_gymnasium_does():
    real, rows = gymnasium.make("Taxi-v4").unwrapped, printed()[0]["Taxi-v4"]
    equal([[picked(index, obs) for index, _ in rows] for obs in range(500)], [list(real.decode(x)) for x in range(500)])


def test_the_tables_of_atari_have_every_game_and_every_axis():
    (_, kinds), (_, games) = tables_in((ROOT / "docs/families/atari-games.md").read_text())
    assert sorted(names_in(row[0])[0] for row in games) == sorted(x for x in ATARI_IDS if x.startswith("ALE/"))
    for keywords, shape, index, _ in kinds:
        space = jaxenv.make("ALE/Breakout-v5", **eval(f"dict({names_in(keywords)[0]})")).observation_space
        assert (str(space.shape), len(space.shape)) == (shape, index.count(",") + 1)


def assert_bodies_are_those_of(model, env_id):
    rows = printed()[1][env_id]
    assert [int(row[0]) for row in rows] == list(range(1, model.nbody))
    for number, name, parent, mass, joints, *entries in rows:
        body, own = model.body(int(number)), np.flatnonzero(model.jnt_bodyid == int(number))
        assert ("".join(names_in(name)), int(parent)) == (body.name, body.parentid[0])
        assert float(mass) == pytest.approx(body.mass[0], rel=0.005)
        names = [model.joint(i).name for i in own]  # `mujoco_model` gives a name to a joint that has none.
        assert names_in(joints) == [name for name in names if name and not name.startswith("unnamed_")]
        for cell, starts, size in zip(
            entries, (model.jnt_qposadr, model.jnt_dofadr), (model.nq, model.nv), strict=True
        ):
            owners = np.repeat(model.jnt_bodyid, np.diff([*starts, size]))
            listed = picked(f"obs[{cell.strip('`') or ':0'}]", np.arange(size))
            equal(np.ravel(listed), np.flatnonzero(owners == body.id))


def check_named_rows(env_id, obs, data):
    """Compare each row that names a joint or a body with MuJoCo's value, and count them."""
    count = 0
    for index, meaning, *_ in printed()[0][env_id]:
        for quantity, read in NAMED_ROWS.items():
            if found := re.fullmatch(rf"(?:{quantity}) o[fn] `(\w+)`(?:, clipped to ±(\d+))?", meaning):
                bound, count = float(found[2] or "inf"), count + 1
                close(np.ravel(picked(index, obs)), np.clip(read(data, found[1]), -bound, bound))
        if meaning.startswith("Zero"):
            assert not np.any(picked(index, obs))
    return count


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize("env_id", slow_but(GYMNASIUM_IDS, ["Humanoid-v4", "Hopper-v5"]))
def test_a_mujoco_tasks_tables_hold_in_gymnasium(env_id):
    real = gymnasium.make(env_id).unwrapped
    real.reset(seed=0)
    real.action_space.seed(0)
    obs = [real.step(real.action_space.sample())[0] for _ in range(40)][-1]
    assert check_named_rows(env_id, obs, real.data) > 0
    assert_bodies_are_those_of(real.model, env_id)


@pytest.mark.slow
def test_the_control_suites_tables_hold_in_dm_control():
    from tests.envs.real_dm_control import real_env

    count, (observations, bodies) = 0, printed()
    for env_id in {repr((observations[x], bodies[x])): x for x in DM_IDS}.values():
        real = real_env(env_id, converged=False)
        real.reset()
        obs = real.step(np.full(real.action_spec().shape, 0.1)).observation
        count += check_named_rows(env_id, obs, real.physics.data.ptr)
        assert_bodies_are_those_of(real.physics.model.ptr, env_id)
    assert count > 200


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [x for x in ROBOT_IDS if x != "Walk-v0"])
def test_a_robots_tables_hold_in_its_mujoco_model(env_id):
    env = jaxenv.make(env_id)
    data = mujoco.MjData(model := env.mujoco_model())
    data.qpos, data.qvel = env.init_qpos, jax.random.normal(key(), (model.nv,))
    data.qpos[:] += np.linspace(0, 0.1, model.nq)
    _, obs = jax.jit(env.reset_to)(data.qpos, data.qvel)
    angles = [row for row in printed()[0][env_id] if row[1].endswith("from the standing pose")]
    for index, meaning, _ in angles:
        joint = model.joint(names_in(meaning)[0])
        close(picked(index, obs), (data.qpos - model.key("standing").qpos)[joint.qposadr[0]])
    assert len(angles) + check_named_rows(env_id, obs, data) >= 12
    assert_bodies_are_those_of(model, env_id)
