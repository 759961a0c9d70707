"""Small models, with states, that have every feature whose derivative needs care."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from jaxenv.physics.mujoco.parameters import Scales, Values
from tests.envs import test_actuators, test_constraints, test_overflow, test_rays, test_sensors, test_tendons
from tests.envs.real_derivatives import STEP, Differences, OwnDifferences, some_of
from tests.envs.small_models import INPUTS, ModelWriter, pushed_states
from tests.envs.symmetric_poses import Poses, assets_for, geom_of
from tests.envs.test_constraints import CONES, NOSLIP, arm, heap, settling_states
from tests.envs.test_convex import converged
from tests.envs.test_scenes import FLOOR, LOOSE, scene, world
from tests.envs.test_variation import ARM, AROUND_THE_ARM, drawn, with_arrays

COUNT = 24
SCALES = tuple(f"{name}_scale" for name in Scales._fields)


def pushed(m):
    return some_of(pushed_states(m), COUNT)


def settling(m):
    return some_of(settling_states(m), COUNT)


def at_rest(m):
    """The reference pose with nothing moving, and then states in which the model has come to rest, or nearly."""
    data, rows = mujoco.MjData(m), []
    names = (*INPUTS, "act") if m.na else INPUTS
    for steps in (0, 300, 3000, 1, 1, 1):
        mujoco.mj_step(m, data, steps)
        rows.append([getattr(data, name).copy() for name in names])
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def pushed_and_at_rest(m):
    return {name: np.concatenate([x, at_rest(m)[name]]) for name, x in pushed(m).items()}


def posed(m, qpos, speed=0.1):
    qvel = np.random.default_rng(0).normal(0, speed, (len(qpos), m.nv))
    return {"qpos": np.array(qpos), "qvel": qvel, "ctrl": np.zeros((len(qpos), m.nu))}


def touching(m):
    """Two shapes that overlap a little, in poses without symmetry."""
    poses, data, found = Poses(m, 0), mujoco.MjData(m), []
    while len(found) < COUNT:
        data.qpos = poses.draw_any()
        mujoco.mj_forward(m, data)
        found += [data.qpos.copy()] * bool(data.ncon and -0.03 < data.contact.dist.min() < -1e-4)
    return posed(m, found)


def scattered(spread):
    return lambda m: posed(m, m.qpos0 + np.random.default_rng(0).normal(0, spread, (COUNT, m.nq)))


class Case(NamedTuple):
    model: Callable[[], Any]
    states: Callable[[Any], dict] = pushed
    readings: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    step: float = STEP
    tolerance: float = 1e-5  # Of every block in float64.
    differences: type = Differences


def _filled_arm(option):
    """MuJoCo takes a centre of mass that is nearly at a body's origin to be there, so each is moved off."""
    m = world(ARM, option, rest=re.sub("<contact>.*</contact>", "", AROUND_THE_ARM))
    return with_arrays(
        m, {name: drawn(m, name) for name in ("body_ipos", "dof_armature", "dof_damping", "dof_frictionloss")}
    )


_BALL_JOINT = """<body pos="0 0 1"><joint name="b" type="ball" stiffness="30" range="0 20"/>
<geom type="box" size=".1 .2 .05"/></body><body pos="1 0 1" gravcomp="1"><freejoint/><geom size=".1"/></body>"""
_BALL_SERVO = '<actuator><position joint="b" gear=".1 .2 .3" kp="90"/></actuator>'
_STILL = f"""{FLOOR}<body pos="0 0 .0499"><freejoint/><geom type="box" size=".1 .2 .05" friction="1.2"/></body>
<body pos="1 0 1"><joint name="j" axis="0 1 0" range="-9 9"/><geom size=".1" pos=".3 0 0"/></body>"""
_LYING = f"""{FLOOR}<body pos="0 0 .0499"><freejoint/><geom type="capsule" size=".05 .2" euler="90 0 0"/></body>"""
_ROLLING = f"""{FLOOR}<body pos="0 0 .0999"><freejoint/><geom size=".1" condim="6" friction="1.2 .01 .02"/></body>"""
_WELDED = '<body name="a" gravcomp="1"><freejoint/><geom type="box" size=".1 .2 .05"/></body>'


def _still(option):
    return Case(lambda: world(_STILL, option), at_rest, ("cfrc_ext",), ("mass_scale", "friction_scale"))


def _pair(first, second):
    bodies = "".join(f'<body pos="0 0 {z}"><freejoint/>{geom_of(x)}</body>' for x, z in ((first, 4), (second, 2)))
    return converged(world(bodies, rest=assets_for(first, second)))


def _on_the_floor():
    names = "stick", "egg", "disc", "rock"
    geoms = "".join(geom_of(name, f'pos="{i / 9} {i % 2 / 9} 0" euler="{40 * i} 9 0"') for i, name in enumerate(names))
    return world(f'{FLOOR}<body pos="0 0 .25"><freejoint/>{geoms}</body>', rest=assets_for(*names))


def _on_a_field(name):
    heights = " ".join(map(str, np.random.default_rng(0).random(30)))
    field = f'<asset><hfield name="h" nrow="5" ncol="6" size=".8 .7 .1 .3" elevation="{heights}"/></asset>'
    bodies = f'<geom type="hfield" hfield="h"/><body pos="0 0 .3"><freejoint/>{geom_of(name)}</body>'
    return converged(world(bodies, rest=field + assets_for(name)))


def dropped(m):
    """The first contacts of a body that falls from here and there."""
    data, draw, found = mujoco.MjData(m), np.random.default_rng(0), []
    for i in range(COUNT):
        mujoco.mj_resetData(m, data)
        data.qpos[:2], data.qpos[3:7] = draw.uniform(-0.3, 0.3, 2), draw.normal(size=4)
        mujoco.mj_step(m, data, 130 + 10 * i)
        found.append((data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
    return dict(zip(("qpos", "qvel", "ctrl"), map(np.array, zip(*found, strict=True)), strict=True))


def _dropped_on_a_field(name):
    return Case(lambda: _on_a_field(name), dropped, fields=("hfield_data",))


def _wrapping(kind):
    sides = "", "outside", "inside"
    tendons = "".join(test_tendons.spatial(f"a it:{x} b", 'stiffness=".01"').format(f"by {x}") for x in sides)
    return world(test_tendons.WRAPPING.format(kind=kind), rest=f"<tendon>{tendons}</tendon>")


def _contact_sensors():
    reports = (f'contact body1="crate" {report}' for report in test_sensors.REPORTS[1:])
    sensors = test_sensors.named(*reports, 'force site="lid"', 'touch site="cylinder"', 'accelerometer site="lid"')
    return mujoco.MjModel.from_xml_string(test_sensors.HEAP.format(sensors))


def _rangefinders():
    sensors = test_sensors.named(*(f'rangefinder site="{x}" data="dist point normal"' for x in ("eye", "tip", "post")))
    return mujoco.MjModel.from_xml_string(test_rays.YARD.replace("<sensor/>", f"<sensor>{sensors}</sensor>"))


def _generated(seed):
    return mujoco.MjModel.from_xml_string(ModelWriter(seed).xml())


_FORCES = ("cfrc_ext", "sensors")
_FLAT = "marble-stick stick-beam marble-disc marble-brick stick-brick plank-die marble-rock brick-rock"
_CURVED = "stick-log stick-disc marble-lentil lentil-brick log-disc log-brick"
CASES = {
    "fields": Case(lambda: _filled_arm('density="9" viscosity=".01"'), readings=("sensors",), fields=Values._fields),
    "scales": Case(lambda: _filled_arm('integrator="implicitfast"'), fields=SCALES),
    **{f"planar-{seed}": Case(lambda seed=seed: _generated(seed)) for seed in range(3)},
    "scene": Case(lambda: scene(1), readings=_FORCES, tolerance=1e-4),
    "loose": Case(lambda: world(LOOSE, 'integrator="implicitfast"')),
    # At rest.
    "ball-joint": Case(lambda: world(_BALL_JOINT, rest=_BALL_SERVO), pushed_and_at_rest),
    "ball-joint-rk4": Case(lambda: world(_BALL_JOINT, 'integrator="RK4"', rest=_BALL_SERVO), pushed_and_at_rest),
    "still": _still(""),
    "still-elliptic": _still('cone="elliptic"'),
    "still-early": _still('iterations="1"'),
    "still-early-elliptic": _still('iterations="2" cone="elliptic"'),
    "still-noslip": Case(lambda: world(_LYING, 'noslip_iterations="5"'), at_rest),
    "rolling": Case(lambda: world(_ROLLING, 'cone="elliptic"'), pushed_and_at_rest, fields=("geom_friction",)),
    "welded": Case(lambda: world(_WELDED, rest='<equality><weld body1="a"/></equality>'), pushed_and_at_rest),
    # Rows and solvers.
    **{
        x: Case(lambda x=x: arm(x), readings=_FORCES, step=1e-6, tolerance=1e-4)
        for x in ("couplings", "connect", "weld")
    },
    **{x: Case(lambda x=x: heap(*CONES[x]), settling, _FORCES) for x in ("pyramids", "elliptic")},
    "early": Case(lambda: _filled_arm('iterations="2" ls_iterations="6"'), fields=SCALES),
    "early-elliptic": Case(lambda: heap("box sphere", [4, 3], 'cone="elliptic" iterations="2"'), settling),
    "noslip": Case(lambda: heap("sphere capsule", [3, 4], NOSLIP), settling, _FORCES),
    "noslip-elliptic": Case(lambda: heap("capsule sphere", [3, 6], f'{NOSLIP} cone="elliptic"'), settling),
    "noslip-friction-loss": Case(lambda: world(test_constraints.ARM, NOSLIP, rest=test_constraints.TENDONS)),
    "elimination": Case(lambda: test_overflow.plates("")[0], scattered(2e-4)),
    # Actuators, tendons and sensors.
    "act": Case(lambda: world(test_actuators.PENDULUM, rest=test_actuators.WITH_STATES), readings=("sensors",)),
    **{
        x: Case(lambda x=x: test_actuators.branches(test_actuators.TRANSMISSIONS[x]), pushed_and_at_rest)
        for x in ("refsites", "joints")
    },
    **{
        f"tendon-{x}": Case(
            lambda x=x: test_tendons.driven(test_tendons.TENDONS[x]), readings=("sensors",), tolerance=1e-4
        )
        for x in ("rows", "damping")
    },
    **{
        f"around-a-{x}": Case(lambda x=x: _wrapping(x), scattered(0.4), ("ten_length",)) for x in ("cylinder", "sphere")
    },
    "contact-sensors": Case(_contact_sensors, readings=("sensors",), tolerance=1e-4),
    "rangefinders": Case(_rangefinders, scattered(0.6), ("sensors",), ("hfield_data",)),
    # Colliders.
    "floor": Case(_on_the_floor, dropped),
    **{x: Case(lambda x=x: _pair(*x.split("-")), touching) for x in _FLAT.split()},
    **{x: Case(lambda x=x: _pair(*x.split("-")), touching, differences=OwnDifferences) for x in _CURVED.split()},
    **{f"field-{x}": _dropped_on_a_field(x) for x in ("ball", "peg", "block", "rock")},
    "field-lentil": _dropped_on_a_field("lentil")._replace(differences=OwnDifferences),
}
