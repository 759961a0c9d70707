"""Tasks on a model of one's own, and the stored models."""

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import jaxenv
from jaxenv.envs.mujoco import models
from jaxenv.envs.mujoco.models.extract import from_source
from jaxenv.mujoco import Marker, MujocoEnv, built_in_model, load_model
from tests.envs.real_mujoco import qvel_errors
from tests.helpers import key


@pytest.mark.parametrize("name", models.built_in_names())
def test_the_stored_model_is_the_installed_one(name):
    both = models.with_visuals(built_in_model(name)), from_source(name)
    stored, installed = ((x._replace(visuals=None), vars(x.visuals)) for x in both)
    chex.assert_trees_all_equal_structs(stored, installed)
    for ours, theirs in zip(jax.tree.leaves(stored), jax.tree.leaves(installed), strict=True):
        assert ours == theirs or ours == pytest.approx(theirs, rel=1e-12, abs=1e-14)


OWN = """
<mujoco>
  <option timestep="0.004" density="30" viscosity="0.2"/>
  <default><geom conaffinity="0" solimp=".7 .95 .02 .3 3"/></default>
  <worldbody>
    <geom type="plane" size="9 9 1" pos="0 0 -.1" conaffinity="1" condim="1"/>
    <body name="base" pos="0 0 .5" euler="0 20 0">
      <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 -1 0" pos=".1 0 0" ref="9"/>
      <geom type="capsule" fromto="-.3 0 0 .3 0 0" size=".05"/>
      <body pos="-.3 .2 .1"><geom size=".08" condim="1"/></body>
      <body pos=".3 0 0">
        <joint name="rod" type="slide" axis="1 0 -1" range="-.1 .2" stiffness="90" springref=".1" damping="2"/>
        <geom size=".07"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="rod" gear="60" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


class Own(MujocoEnv):
    observation_space = jaxenv.spaces.Box(-np.inf, np.inf, (4,))
    readings = ()

    def observe(self, state):
        return state.qpos

    def reset(self, key):
        return self.reset_to(self.init_qpos, np.zeros(4))

    def step(self, key, state, action):
        state = self.simulate(state, action)
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=0.0, terminated=False)


def test_a_model_of_ones_own(tmp_path):
    (path := tmp_path / "own.xml").write_text(OWN)
    model = mujoco.MjModel.from_xml_path(str(path))
    data, states, actions = mujoco.MjData(model), [], np.random.default_rng(0).uniform(-1, 1, (400, 1))
    for data.ctrl in actions:
        states.append([data.qpos.copy(), data.qvel.copy()])
        mujoco.mj_step(model, data, nstep=3)
    qpos, qvel = np.array(states).swapaxes(0, 1)
    assert data.ncon
    assert load_model(path) == load_model(model)
    with jax.enable_x64(True):
        real = {"qpos": qpos[:-1], "qvel": qvel[:-1], "action": actions[:-1], "next_qvel": qvel[1:]}
        assert qvel_errors(Own(xml_file=path, frame_skip=3), real).max() < 1e-5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<option", '<option wind="1 0 0"', "the option wind"),
        ("<option", '<option integrator="implicit"', "integrators other than"),
        ('size=".07"', 'size=".07" solref="-100 1"', "differ in sign"),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(old, new, message):
    with pytest.raises(ValueError, match=message):
        load_model(mujoco.MjModel.from_xml_string(OWN.replace(old, new)))


def test_bad_input():
    env = jaxenv.make("InvertedPendulum-v5")
    state, _ = env.reset(key())
    cases = {
        "Walker2d-v4, in which the physics.*from_gym": lambda: jaxenv.make("Walker2d-v3"),
        r"one number or have shape \(2,\)": lambda: env.replace(mass_scale=np.ones(3)),
        "no model at": lambda: env.replace(xml_file="missing.xml"),
        "no built-in model 'hoper.xml'.*hopper.xml": lambda: built_in_model("hoper.xml"),
        "extras must be a tuple of names": lambda: env.simulate_with(state, jnp.zeros(1), ["xpos"]),
        "no body 3": lambda: env.kinematics(state.qpos).xpos(3),
        "A marker needs": lambda: env.render_pose(state.qpos, marker=Marker("cone", (1,), (0, 0, 0))),
        r"qpos must have shape \(2,\)": lambda: env.reset_to(np.zeros(3), np.zeros(2)),
    }
    for message, case in cases.items():
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            case()
