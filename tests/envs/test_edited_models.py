"""The built-in tasks on edited models: as their originals on the same file, or refused."""

import importlib
import re
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest

import jaxenv
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.mujoco import built_in_model, load_model
from tests.envs import real_dm_control
from tests.envs.real_mujoco import assert_same_steps, random_actions, real_steps
from tests.envs.test_dm_control import NUM_STARTS, assert_same_starts
from tests.envs.test_spatial_models import RODS, Own
from tests.helpers import close, slow_but

# The finger without its elliptic cones and its cylinders, which take longer to compile.
FINGER = {
    ' cone="elliptic"': "",
    'type="cylinder"': 'type="capsule" contype="0" conaffinity="0"',
    '"ground"': '"x" contype="0" conaffinity="0"',
}
EDITS = {
    "acrobot-swingup": {
        'size="0.2"': 'size="1.1"',
        'timestep="0.01"': 'timestep=".004"',
        '"elbow" type': '"elbow" range="-90 90" type',
    },
    "ball_in_cup-catch": {'size=".05 .006 .05"': 'size=".03 .006 .2"', '"cup_x" axis': '"cup_x" ref=".1" axis'},
    "finger-spin": FINGER | {'damping=".5"': 'damping="2"'},
    "finger-turn_easy": FINGER | {'pos="0 0 .13"': 'pos="0 .05 .1"', 'size=".04 .09"': 'size=".04 .1"'},
    "pendulum-swingup": {'timestep="0.02"': 'timestep=".03"', 'name="hinge"': 'name="hinge" range="-60 60"'},
    "point_mass-easy": {'<joint name="root_y"': '<joint name="z" type="slide" axis="0 0 1"/><joint name="root_y"'},
    "reacher-easy": {'contact="disable"': 'contact="disable" limit="disable"'},
    "walker-walk": {
        'timestep="0.0025"': 'timestep=".005"',
        '<body name="right_thigh"': '<body/><body name="right_thigh"',
    },
}


def edited(xml, edits):
    for old, new in edits.items():
        assert old in xml
        xml = xml.replace(old, new)
    return xml


@pytest.fixture
def on_edited_model(monkeypatch):
    """Makes dm_control's task load the edited model, and gives that model."""

    def edit(task, edits):
        domain = importlib.import_module(f"dm_control.suite.{task.partition('-')[0]}")
        original = domain.get_model_and_assets

        def get_model_and_assets(*arguments):
            xml, assets = original(*arguments)
            return edited(xml.decode(), edits), assets

        monkeypatch.setattr(domain, "get_model_and_assets", get_model_and_assets)
        return load_model(real_dm_control.real_env(f"dm_control/{task}-v0").physics.model.ptr)

    return edit


@pytest.mark.parametrize("task", slow_but(list(EDITS), ["acrobot-swingup", "ball_in_cup-catch"]))
def test_a_control_task_on_an_edited_model_is_dm_controls(task, on_edited_model):
    env = jaxenv.make(env_id := f"dm_control/{task}-v0", xml_file=on_edited_model(task, EDITS[task]))
    theirs, real = real_dm_control.real_env(env_id), real_dm_control.real_steps.__wrapped__(env_id, 300)
    assert (env.dt, env.max_episode_steps) == pytest.approx((theirs.control_timestep(), np.ceil(theirs._step_limit)))
    assert repr(jaxenv.to_dm_env(env).observation_spec()) == repr(theirs.observation_spec())
    with jax.enable_x64():
        ts = real_dm_control.our_steps(env, real["state"], real["action"])
    close(real_dm_control.flat(ts.obs), real_dm_control.flat(real["obs"]), 1e-5)
    close(ts.reward, real["reward"], 1e-6)
    assert_same_starts(env, real_dm_control.real_starts.__wrapped__(env_id, NUM_STARTS))


@pytest.mark.parametrize(
    ("task", "edits", "message"),
    [
        (
            "cartpole-balance",
            {'<geom name="pole_1"/>': "<geom/><body><geom/></body>"},
            "just the joints.*hinge_2",
        ),
        (
            "fish-swim",
            {' constraint="disable"': "", 'type="box"': 'type="sphere"', 'type="ellipsoid"': 'type="sphere"'},
            'conaffinity="0" on its target',
        ),
        ("cheetah-run", {'body="torso"/>': 'body="bfoot"/>'}, "subtreelinvel of torso as its sensor"),
        ("swimmer-swimmer6", {'<site name="head"': '<site name="head" pos="0 .1 0"'}, "head_vel in the frame"),
        (
            "point_mass-easy",
            {'<geom name="pointmass"': '<joint type="ball" limited="false"/><geom name="pointmass"'},
            "no ball",
        ),
        ("finger-spin", FINGER | {'damping=".5"': 'damping="0"'}, "some damping"),
    ],
)
def test_a_model_on_which_a_control_task_would_differ_is_refused(task, edits, message, on_edited_model):
    model = on_edited_model(task, edits)
    with pytest.raises(ValueError, match=f"needs the model in xml_file to have .*{message}"):
        jaxenv.make(f"dm_control/{task}-v0", xml_file=model)


def test_a_timestep_must_divide_the_control_timestep():
    env = jaxenv.make("dm_control/walker-walk-v0")
    assert env.replace(xml_file=env._model._replace(timestep=0.005)).frame_skip == 5
    with pytest.raises(ValueError, match=r"0.025 s, which is no multiple.*physics_steps"):
        env.replace(xml_file=env._model._replace(timestep=0.01))


def gymnasiums_edited(folder, env_id, edits):
    (path := folder / "edited.xml").write_text(edited(in_gymnasium(jaxenv.make(env_id).xml_file).read_text(), edits))
    return str(path)


@pytest.mark.parametrize(
    ("env_id", "edits"),
    [
        ("InvertedDoublePendulum-v5", {'<site name="tip"': '<site name="middle" pos="0 0 .5"/><site name="tip"'}),
        (
            "InvertedPendulum-v5",
            {'<geom fromto="0 0 0 0.001': '<joint type="slide" axis="0 0 1" range="0 1"/><geom fromto="0 0 0 0.001'},
        ),
        (
            "Reacher-v5",
            {'pos=".1 -.1 .01"': 'pos=".1 -.1 .2"', 'axis="0 0 1" limited="true"': 'axis="0 1 1" limited="true"'},
        ),
        ("Swimmer-v5", {'axis="0 0 1" name="free_body_rot" pos="0 0 0" type="hinge"': 'type="ball"'}),
        ("Reacher-v5", {"<worldbody>": '<worldbody><site name="target" pos="1 1 0"/>'}),
    ],
)
@pytest.mark.sampled
def test_a_gymnasium_task_on_an_edited_model_is_gymnasiums(tmp_path, env_id, edits):
    env = jaxenv.make(env_id, xml_file=(path := gymnasiums_edited(tmp_path, env_id, edits)))
    real = real_steps(gymnasium.make(env_id, xml_file=path), random_actions, 100)
    assert env.observation_space.shape == real["obs"].shape[1:]
    assert_same_steps(env, real, 1e-3)


@pytest.mark.parametrize(
    ("env_id", "edits", "message"),
    [
        ("InvertedDoublePendulum-v5", {'name="slider"': 'name="slider" frictionloss="1"'}, "frictionloss on the cart"),
        (
            "Reacher-v5",
            {'<geom contype="0" name="fingertip"': '<joint range="0 1"/><geom contype="0" name="fingertip"'},
            "two joints",
        ),
    ],
)
def test_a_model_on_which_a_gymnasium_task_would_differ_is_refused(tmp_path, env_id, edits, message):
    with pytest.raises(ValueError, match=message):
        jaxenv.make(env_id, xml_file=gymnasiums_edited(tmp_path, env_id, edits))


@pytest.mark.parametrize("name", ["ant.xml", "hopper.xml", "pusher.xml"])
def test_a_name_never_means_two_models(name, tmp_path, monkeypatch):
    def task(xml_file):
        return jaxenv.make("Ant-v5", xml_file=xml_file)

    monkeypatch.chdir(tmp_path)
    built_in = task(xml_file=name)
    assert len(built_in.init_qpos) == len(load_model(in_gymnasium(name)).joints) + 6 * (name == "ant.xml")
    Path(name).write_text(RODS)
    with pytest.raises(ValueError, match=re.escape(f"For your file, write './{name}'")):
        task(xml_file=name)
    for path in (f"./{name}", Path(name)):
        assert (task(xml_file=path).xml_file, len(task(xml_file=path).init_qpos)) == (f"./{name}", 8)
    assert built_in.replace(frame_skip=3)._model == built_in._model
    assert [len(jaxenv.make(each).init_qpos) for each in ("Ant-v5", "Hopper-v5")] == [15, 6]


def test_a_bare_name_is_the_users_file_in_a_task_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match=re.escape("built_in_model('ant.xml')")):
        Own(xml_file="ant.xml")
    Path("ant.xml").write_text(RODS)
    assert [Own(xml_file=each).model_info.nq for each in ("ant.xml", built_in_model("ant.xml"))] == [8, 15]
