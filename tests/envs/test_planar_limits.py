"""Planar tasks at the edges: any small model, the ends of the parameters' ranges, and files that change."""

import copy
import pickle
import re

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import jaxenv
from jaxenv.envs.mujoco.gymnasium.inverted_pendulum import InvertedPendulum
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.mujoco import FlatView, built_in_model, load_model
from tests.envs.real_mujoco import real_steps, saturated_actions
from tests.envs.small_models import FRAME_SKIP, ModelWriter, mujocos_steps
from tests.envs.test_own_models import Own
from tests.helpers import close, key

CART = """<mujoco><worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size=".1" mass="{}" contype="0"/>
</body></worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""
BALL = """<mujoco><worldbody><geom type="plane" size="5 5 1"/><body pos="0 0 .2"><geom size=".1"/>
<joint name="up" type="slide" axis="0 0 1" armature="2" range="-.3 .1"/></body></worldbody>
<actuator><motor joint="up" gear="90" ctrlrange="-1 1"/></actuator></mujoco>"""


@jax.jit
def next_qvel(env, qpos, qvel, action):
    return jax.vmap(lambda *args: env.simulate(env.reset_to(*args[:2])[0], args[2]).qvel)(qpos, qvel, action)


def errors(env, real):
    return np.abs(next_qvel(env, real["qpos"], real["qvel"], real["action"]) - real["next_qvel"]).max(axis=1)


def assert_right_or_refused(xml):
    """Returns whether a contact or a limit was tested."""
    theirs = mujoco.MjModel.from_xml_string(xml)
    try:
        model = load_model(theirs)
    except ValueError as refusal:
        assert re.match(r"This model has \w.*, which .* does not simulate", str(refusal))  # noqa: PT017
        return False
    env, real = jaxenv.make("Swimmer-v5", xml_file=model, frame_skip=FRAME_SKIP), mujocos_steps(theirs)
    if not len(real["qpos"]):  # MuJoCo flew apart at once.
        return False
    with jax.enable_x64(True):
        assert errors(env, real).max() < 1e-5, xml
    assert np.quantile(errors(env, real), 0.9) < 2e-2, xml
    return real["constrained"].any()


@pytest.mark.parametrize("first", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in range(10, 200, 10))])
def test_a_small_model_is_right_or_refused(first):
    assert sum(assert_right_or_refused(ModelWriter(seed).xml()) for seed in range(first, first + 10)) >= 3


def test_a_body_that_only_slides():
    assert mujoco.MjModel.from_xml_string(BALL).body_simple[1] == 2
    assert assert_right_or_refused(BALL)


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", pytest.param("Hopper-v5", marks=pytest.mark.slow)])
def test_friction_down_to_zero(env_id):
    for scale in (0.03, 0.003, 0.0):
        theirs = gymnasium.make(env_id).unwrapped
        theirs.model.geom_friction[:, 0] *= scale
        real = real_steps(theirs, saturated_actions, 1000, stop_when_done=False)
        found = errors(jaxenv.make(env_id, friction_scale=scale), real)
        assert np.quantile(found, 0.99) < 5e-2
        assert found.max() < 0.5


def test_one_bad_control_turns_all_motors_off():
    actions = np.array([[np.nan, 1, -1], [1, np.inf, -np.inf], [1e20, 0, np.nan]], np.float32)
    real = real_steps(gymnasium.make("Hopper-v5"), lambda env: lambda obs, t: actions[t % 3] / 100, 9)
    assert errors(jaxenv.make("Hopper-v5"), real).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "value"), [("friction", -1), ("damping", -0.1), ("mass", 0), ("gravity", np.nan), ("gear", np.inf)]
)
def test_a_senseless_scale_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name}_scale must be .*finite"):
        jaxenv.make("Hopper-v5", **{f"{name}_scale": value})


def test_an_env_keeps_the_model_that_its_file_held(tmp_path, monkeypatch):
    def cart(mass, name):
        (tmp_path / "cart.xml").write_text(CART.format(mass))
        return jaxenv.make("Swimmer-v5", xml_file=name, frame_skip=1)

    monkeypatch.chdir(tmp_path)
    light, heavy, same = cart(1, "cart.xml"), cart(10, "cart.xml"), cart(10, "cart.xml")
    by_path, read_again = cart(5, tmp_path / "cart.xml"), light.replace(xml_file="cart.xml")
    (tmp_path / "cart.xml").unlink()
    assert light != heavy == same
    assert light.xml_file == "cart.xml"
    copies = light.replace(ctrl_cost_weight=1.0), copy.deepcopy(light), pickle.loads(pickle.dumps(light))
    envs, rest = [light, heavy, by_path, read_again, *copies], np.zeros((1, 1))
    close([0.002 / next_qvel(env, rest, rest, rest + 1).item() for env in envs], [1, 10, 5, 5, 1, 1, 1])


def test_a_bare_name_is_gymnasiums_file():
    assert jaxenv.make("Pusher-v5", xml_file="pusher.xml")._source == load_model(in_gymnasium("pusher.xml"))


def test_a_file_never_equals_the_built_in_model_of_its_name(tmp_path, monkeypatch):
    """Equal envs share compiled code."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hopper.xml").write_text(CART.format(1))
    own, built_in = Own(xml_file="hopper.xml"), Own(xml_file=built_in_model("hopper.xml"))
    assert own != built_in
    assert built_in != own
    assert jax.tree.structure(own) != jax.tree.structure(built_in)


def test_a_picture_is_flat_unless_the_camera_is_moved_or_the_model_leaves_its_plane():
    class Flat(InvertedPendulum):
        flat_view = FlatView()

    env = Flat(render_size=(20, 20))
    ball = env.replace(xml_file=load_model(mujoco.MjModel.from_xml_string(CART.format(1).replace("1 0 0", "1 1 1"))))
    others = env.replace(camera_azimuth=30.0), env.replace(camera=-1), ball, InvertedPendulum(render_size=(20, 20))
    for each in (env, *others):
        state = each.state_at(each.init_qpos, each.init_qvel)
        traced = str(jax.make_jaxpr(each.render)(state))
        assert (traced != str(jax.make_jaxpr(each.render_camera)(state))) == (each is env)


def test_a_scan_over_a_bare_step_in_a_users_shard_map():
    env, mesh = jaxenv.make("InvertedPendulum-v5"), jax.sharding.Mesh(np.array(jax.devices()), "i")

    def final_qpos(keys):
        def step(state, _):
            return env.step(key(), state, np.ones(1, np.float32))[0], None

        return jax.lax.scan(step, env.reset(keys[0])[0], length=3)[0].qpos[None]

    keys = jax.random.split(key(), 4)
    on_each = jax.jit(jax.shard_map(final_qpos, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i")))
    close(on_each(keys), jax.jit(jax.vmap(final_qpos))(keys[:, None])[:, 0])
