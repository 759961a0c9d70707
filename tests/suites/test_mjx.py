"""jaxenv.mjx against MJX itself, on a model with every kind of field that may change."""

import functools
import pickle

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from mujoco import mjx as theirs

from jaxenv import Status, mjx
from jaxenv.mjx.model import ARRAYS
from jaxenv.mjx.readings import READINGS
from tests import public_api
from tests.envs import test_tendons
from tests.envs.test_scenes import world
from tests.helpers import ROOT, close, equal, python, slow_but, snippets

ROBOT = """<mujoco><option timestep=".004" {options}/>
<default><joint armature=".02" damping=".2"/><geom size=".08" contype="0" conaffinity="0"/></default>
<worldbody>
  <geom name="floor" type="plane" size="5 5 1" conaffinity="1" friction=".6"/>
  <body mocap="true" pos="1 1 1"><geom/><site name="goal" pos=".1 0 0"/></body>
  <body name="base" pos="0 0 .07" euler="0 0 20"><freejoint/>
    <geom name="trunk" pos=".02 0 0"/><site name="imu" euler="10 20 30"/>
    <body pos=".2 0 0"><joint name="hip" axis="0 1 0" pos="-.1 0 0" range="-10 10" frictionloss=".2"/>
      <geom type="capsule" size=".08 .03" euler="0 70 0" contype="1" friction=".3"/>
      <body pos="0 0 .2"><joint name="rail" type="slide" axis="1 0 1"/><joint type="ball"/><geom pos="0 .1 0"/></body>
    </body>
  </body>
  <body pos="2 0 1"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><geom/></body>
</worldbody>
<contact><pair geom1="floor" geom2="trunk" friction=".8 .8"/></contact>
<tendon><fixed><joint joint="hip" coef="2"/><joint joint="rail" coef="1"/></fixed></tendon>
<actuator><position joint="hip" kp="9"/><general joint="rail" gear="3" dyntype="filter" dynprm=".02"/></actuator>
<sensor><gyro site="imu"/><accelerometer name="felt" site="imu"/>
  <framepos objtype="site" objname="goal"/><framelinvel objtype="body" objname="base"/>{sensors}</sensor>
</mujoco>"""
LOCKED = '<equality><joint joint1="j"/></equality>'


@functools.cache
def robot(options="", sensors=""):
    return mujoco.MjModel.from_xml_string(ROBOT.format(options=options, sensors=sensors))


@functools.cache
def model():
    return mjx.put_model(robot())


def randomized(m, key):
    """As Playground's randomisers do it."""
    factors = dict(zip(ARRAYS, jax.random.uniform(key, (len(ARRAYS), 8), minval=0.6, maxval=1.4), strict=True))
    batch = {name: jax.vmap(jnp.multiply, (0, None))(x, getattr(m, name)) for name, x in factors.items()}
    batch["qpos0"] = jax.vmap(lambda x: m.qpos0.at[7:9].add(x / 10))(factors["qpos0"])
    batch["opt.gravity"] = jax.random.normal(key, (8, 3)) + m.opt.gravity
    return m.tree_replace(batch), jax.tree.map(lambda x: None, m).tree_replace(dict.fromkeys(batch, 0))


def stirred(d, key):
    names = "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"
    noise = {
        name: jax.random.normal(jax.random.fold_in(key, i), getattr(d, name).shape) for i, name in enumerate(names)
    }
    noise["qpos"] *= np.r_[[0.005] * 7, [0.2] * (len(d.qpos) - 7)]
    return d.replace(**{name: getattr(d, name) + x for name, x in noise.items()})


def run(module, mj_model, advance):
    m, axes = randomized(module.put_model(mj_model), jax.random.key(0))
    batch = jax.vmap(stirred, (None, 0))(module.make_data(mj_model), jax.random.split(jax.random.key(1), 8))
    return jax.jit(jax.vmap(advance, (axes, 0)))(m, batch)


def assert_alike(ours, expected):
    equal(ours.status, np.zeros(8))
    for name in ("time", "qpos", "qvel", "act", "qacc_warmstart", *READINGS):
        scale = np.abs(getattr(expected, name)).max() + 1
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), atol=2e-4 * scale, err_msg=name)


def test_steps_of_a_randomised_model_are_mjxs():
    def three_steps(m, d):
        return jax.lax.fori_loop(0, 3, lambda _, d: theirs.step(m, d), d)

    expected = run(theirs, robot(), three_steps)
    assert (expected._impl.contact.dist < 0).any(axis=0).all()
    assert_alike(run(mjx, robot(), functools.partial(mjx.step, nstep=3)), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "options"),
    [("forward", 'integrator="RK4"'), ("step", 'integrator="implicitfast" iterations="3" ls_iterations="30"')],
)
def test_so_are_forward_and_other_options(function, options):
    assert_alike(*(run(module, robot(options), getattr(module, function)) for module in (mjx, theirs)))


def test_a_field_that_is_not_computed_is_absent_and_its_error_names_it():
    d = jax.eval_shape(mjx.step, model(), mjx.make_data(model(), readings=["xpos"]))
    assert (isinstance(d, theirs.Data), isinstance(model(), theirs.Model), d.readings) == (True, True, ("xpos",))
    assert sum(x.size for x in jax.tree.leaves(d)) < sum(x.size for x in jax.tree.leaves(theirs.make_data(robot()))) / 5
    for name in ("qfrc_bias", "contact", "_impl", "cfrc_ext"):
        with pytest.raises(AttributeError, match=f"does not compute data.{name}"):
            jax.eval_shape(lambda d, name=name: getattr(d, name), d)
    for use in (lambda: d.site_xpos, lambda: d.replace(site_xpos=0)):
        with pytest.raises(AttributeError, match=r"does not hold site_xpos\. Add it to the readings"):
            use()
    with pytest.raises(AttributeError, match="does not compute"):
        jax.eval_shape(mjx.com_vel, model(), d)


def test_mjxs_own_data_loses_those_fields_in_its_first_step():
    assert jax.eval_shape(mjx.step, model(), theirs.make_data(robot())).readings == READINGS


def test_a_change_that_the_kernels_would_miss_is_refused():
    m = model()
    other = mjx.put_model(robot('impratio="2"'))
    for name, change in [
        ("geom_size", lambda: m.replace(geom_size=2 * m.geom_size)),
        ("body_pos", lambda: jax.jit(lambda x: m.replace(body_pos=x))(m.body_pos)),
        ("jnt_range", lambda: jax.tree.map(lambda x: None, m).tree_replace({"jnt_range": 0})),
        ("opt.timestep", lambda: m.tree_replace({"opt.timestep": 0.01})),
        ("opt.impratio", lambda: m.replace(opt=other.opt)),
    ]:
        with pytest.raises(ValueError, match=f"^{name} is compiled into"):
            change()
    assert m.replace(geom_size=m.geom_size + 0, body_mass=2 * m.body_mass).body_mass.sum() == 2 * m.body_mass.sum()


@pytest.mark.parametrize(("name", "index"), [("dof_armature", 4), ("dof_damping", 9), ("pair_friction", (0, 1))])
def test_so_is_a_value_that_the_engine_lacks(name, index):
    m = model()
    m, d = m.replace(**{name: getattr(m, name).at[index].add(0.1)}), mjx.make_data(m, readings=())
    with pytest.raises(ValueError, match=f"{name} must be the"):
        mjx.forward(m, d)
    traced = jax.jit(mjx.forward)(m, d)
    assert (traced.status, np.isnan(traced.qpos).all()) == (Status.INVALID_PARAMETER, True)


def test_so_is_switching_an_equality():
    m = mjx.put_model(world('<body><joint name="j"/><geom size="1"/></body>', rest=LOCKED))
    d = mjx.make_data(m, readings=())
    assert jax.jit(mjx.forward)(m, d).status == Status.OK
    with pytest.raises(ValueError, match="eq_active must be"):
        mjx.forward(m, off := d.replace(eq_active=jnp.zeros(1, bool)))
    assert jax.jit(mjx.forward)(m, off).status == Status.INVALID_PARAMETER


@pytest.mark.parametrize("kind", slow_but(["cylinder", "sphere"], ["cylinder"]))
def test_side_sites_mean_what_they_do_in_this_mujoco(kind):
    test_tendons.test_wrapping_from_all_around_a_geom(kind)


def test_bad_arguments_are_explained():
    m, d = model(), mjx.make_data(robot())
    blind = mjx.put_model(robot(sensors='<magnetometer name="compass" site="imu"/>'))
    for message, call in [
        ("jaxenv.mjx.put_model", lambda: mjx.step(theirs.put_model(robot()), d)),
        ("jaxenv.mjx.make_data", lambda: mjx.step(m, mujoco.MjData(robot()))),
        (r"data.ctrl must have shape \(2,\).*vmap", lambda: mjx.step(m, d.replace(ctrl=jnp.zeros((5, 2))))),
        ("model.body_mass must have shape", lambda: mjx.step(m.replace(body_mass=m.body_mass[1:]), d)),
        ("Did you mean 'body_mass'", lambda: m.replace(body_mas=1.0)),
        ("nstep", lambda: mjx.step(m, d, nstep=0)),
        ("has 'qfrc_bias'", lambda: mjx.make_data(m, readings=["qfrc_bias"])),
        ("Leave impl out", lambda: mjx.put_model(robot(), impl="warp")),
        ("option wind", lambda: mjx.put_model(robot('wind="1 0 0"'))),
        ("compass.*leave sensordata out", lambda: mjx.step(blind, mjx.make_data(blind))),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_data_goes_to_and_from_mujoco_and_pickle():
    real = mujoco.MjData(robot())
    real.qvel, real.ctrl, real.mocap_pos = 0.3, 0.5, 2.0
    mujoco.mj_step(robot(), real, 3)
    mujoco.mj_forward(robot(), real)
    d = pickle.loads(pickle.dumps(mjx.put_data(robot(), real)))
    close(d.site_xmat.reshape(-1, 9), real.site_xmat)
    _, back = mjx.get_data(robot(), jax.tree.map(lambda x: jnp.stack([x, x]), d))
    close([back.time, *back.sensordata], [real.time, *real.sensordata], 1e-3)
    assert mjx.name2id(pickle.loads(pickle.dumps(model())), mujoco.mjtObj.mjOBJ_SITE, "imu") == robot().site("imu").id


def test_the_arguments_are_those_listed():
    lines = (ROOT / "tests/public_api.txt").read_text().replace("\n    ", " ").splitlines()
    assert {line for line in lines if line.startswith("jaxenv.mjx.")} == set(public_api.of_modules(["jaxenv.mjx"]))


@pytest.mark.slow
def test_the_manuals_snippets(tmp_path):
    python(tmp_path, "-c", snippets("docs/mjx.md", "suites"))


@pytest.mark.slow
def test_derivatives_are_mjxs():
    """MJX can follow its solver only in forward mode."""

    def jacobian(module, mode):
        m, d = module.put_model(robot()), stirred(module.make_data(robot()), jax.random.key(0))

        def step(x):
            varied = m.tree_replace({name: x[name] for name in of_model})
            end = module.step(varied, d.replace(**{name: x[name] for name in of_data}))
            return jnp.concatenate([end.qvel, end.act, end.sensordata[:3], end.site_xpos.ravel()])

        inputs = {name: getattr(m, name) for name in of_model} | {name: getattr(d, name) for name in of_data}
        return jax.jit(mode(step))(inputs)

    of_model, of_data = ("body_mass", "body_ipos", "actuator_gainprm"), ("qvel", "act", "ctrl", "xfrc_applied")
    ours, expected = jacobian(mjx, jax.jacrev), jacobian(theirs, jax.jacfwd)
    for name, x in expected.items():
        assert np.linalg.norm(ours[name] - x) < 1e-3 * np.linalg.norm(x), name
