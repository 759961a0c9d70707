"""The built-in MuJoCo tasks are written with public names, and what those names give is MuJoCo's."""

import ast
import importlib
import shutil

import chex
import jax
import mujoco
import numpy as np
import pytest

import jaxenv
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.mujoco import MujocoEnv, load_model
from tests.envs.test_spatial_models import Own
from tests.helpers import ROOT, close, key
from tests.test_public_names import PUBLIC

FAMILIES = ROOT / "jaxenv/envs/mujoco"
TASK_FILES = [path for name in ("gymnasium", "control_suite") for path in sorted(FAMILIES.glob(f"{name}/[a-z]*.py"))]
TASK_FILES.append(FAMILIES / "walking/walk.py")  # The files beside it edit the model, which is not public.
PRIVATE_MEMBERS = {name for name in dir(MujocoEnv) if name.startswith("_") and not name.endswith("__")}
NAMED_TUPLES_OWN = {"_replace"}


def private_names_in(path):
    """A folder's own private names are those that one of its files defines."""
    of_folder = [node for each in path.parent.glob("*.py") for node in ast.walk(ast.parse(each.read_text()))]
    own = {node.name for node in of_folder if isinstance(node, ast.FunctionDef)}
    own |= {node.id for node in of_folder if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Import():
                yield from (x.name for x in node.names if x.name.startswith("jaxenv") and x.name not in PUBLIC)
            case ast.ImportFrom(level=level, module=module) if level > 1 or (not level and module.startswith("jaxenv")):
                yield from (x.name for x in node.names if x.name not in PUBLIC.get(module, "").split())
            case ast.FunctionDef(name=name) | ast.Name(id=name) | ast.Attribute(attr=name) if name in PRIVATE_MEMBERS:
                yield name
            case ast.Attribute(attr=name) if name.startswith("_") and not name.endswith("__"):
                yield from {name} - own - NAMED_TUPLES_OWN


def test_a_task_file_uses_only_public_names():
    assert len(TASK_FILES) > 20
    assert {str(path): names for path in TASK_FILES if (names := list(private_names_in(path)))} == {}


@pytest.mark.parametrize(
    ("family", "module", "env_id"),
    [("gymnasium", "reacher", "Reacher-v5"), ("control_suite", "reacher", "dm_control/reacher-easy-v0")],
)
def test_a_copy_of_a_folder_is_the_same_task(family, module, env_id, tmp_path, monkeypatch):
    shutil.copytree(FAMILIES / family, tmp_path / f"my_{family}", ignore=shutil.ignore_patterns("__*"))
    monkeypatch.syspath_prepend(tmp_path)
    copy, built_in = importlib.import_module(f"my_{family}.{module}").Reacher(), jaxenv.make(env_id)
    assert all(cls.__module__.startswith("my_") for cls in type(copy).__mro__[: -len(MujocoEnv.__mro__)])

    def first_step(env):
        return jax.jit(lambda: env.step(key(), env.reset(key())[0], np.ones(2, np.float32))[1])()

    chex.assert_trees_all_equal(first_step(copy), first_step(built_in))


ARM = """<mujoco><option timestep=".004"/><worldbody><geom name="floor" type="plane" size="5 5 1"/>
<body name="trunk" pos="0 0 .5" euler="10 20 30"><freejoint name="root"/><geom name="shell" size=".2" pos=".05 0 0"/>
  <body name="arm" pos=".3 0 .1" euler="0 40 10">
    <joint name="elbow" axis="0 1 1" pos="0 .1 0" range="-30 60" damping="2" frictionloss=".1"/>
    <joint name="reach" type="slide"/><site name="target" pos=".2 .1 0" size=".03"/>
    <geom name="rod" type="capsule" size=".04 .1" pos=".1 0 0" euler="50 0 20" contype="0" conaffinity="0"/>
</body></body></worldbody><actuator><motor joint="elbow" ctrlrange="-1 2"/></actuator></mujoco>"""


@pytest.fixture(scope="module")
def arm():
    model = mujoco.MjModel.from_xml_string(ARM)
    return Own(xml_file=load_model(model), readings=()), model


def test_the_facts_of_a_model_are_mujocos(arm):
    (info, model), data = (arm[0].model_info, arm[1]), mujoco.MjData(arm[1])
    mujoco.mj_forward(model, data)
    assert (info.timestep, info.nq, info.nv, info.nu) == (model.opt.timestep, model.nq, model.nv, model.nu)
    assert info.actuator_ctrlrange.tolist() == model.actuator_ctrlrange.tolist()
    assert info.bodies == [(x.name, x.parentid[0], x.mass[0]) for x in map(model.body, range(model.nbody))]
    elbow, rod, target = model.joint("elbow"), model.geom("rod"), model.site("target")
    of_elbow = elbow.qposadr[0], elbow.dofadr[0], tuple(elbow.range), 2, 0.1, tuple(data.joint("elbow").xanchor)
    assert info.joint("elbow") == ("elbow", "hinge", *of_elbow, elbow.bodyid[0])
    assert info.joint("reach").range is None
    assert info.geom("rod") == ("rod", "capsule", rod.bodyid[0], tuple(rod.size), False)
    assert info.geom("shell").can_collide
    assert info.site("target") == ("target", target.bodyid[0], tuple(target.size))


def test_kinematics_and_contacts_are_mujocos(arm):
    (env, model), data, rng = arm, mujoco.MjData(arm[1]), np.random.default_rng(0)

    @jax.jit
    def ours(qpos, qvel):
        pose = env.kinematics(qpos, qvel)
        of_arm = pose.xpos("arm"), pose.xipos("arm"), pose.xmat("arm").ravel(), pose.subtree_linvel("trunk")
        of_parts = pose.site_xpos("target"), pose.geom_xpos("rod"), pose.geom_xmat("rod").ravel()
        twists = [pose.object_velocity(2, local=local) for local in (False, True)]
        return [*of_arm, *of_parts, *twists], env.has_contacts(qpos)

    for height in (0.1, 0.6):
        data.qpos, data.qvel = rng.normal(size=model.nq), rng.normal(size=model.nv)
        data.qpos[2] = height
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
        for local, twist in enumerate(twists := np.zeros((2, 6))):
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 2, twist, local)
        body, rod = data.body("arm"), data.geom("rod")
        of_arm = body.xpos, body.xipos, body.xmat, data.body("trunk").subtree_linvel
        with jax.enable_x64():
            found, has_contacts = ours(data.qpos, data.qvel)
        close(np.hstack(found), np.hstack([*of_arm, data.site("target").xpos, rod.xpos, rod.xmat, *twists]), 1e-9)
        assert has_contacts == (data.ncon > 0) == (height < 0.2)


def test_extras_are_mujocos_and_can_go_with_readings():
    env = jaxenv.make("InvertedDoublePendulum-v5", readings=("site_xpos",))
    model = mujoco.MjModel.from_xml_path(str(in_gymnasium(env.xml_file)))
    data = mujoco.MjData(model)
    data.qpos = start = np.array([1.02, 0.1, 0.2])  # The cart is past the end of its track.
    with jax.enable_x64():
        state = env.state_at(start, np.zeros(3))
        mujoco.mj_forward(model, data)
        close(env.limit_forces(state), data.qfrc_constraint, 1e-6)
        state, extras = env.simulate_with(state, np.zeros(1), ["delta_qpos", "lagging_qpos", "limit_forces"], steps=1)
        mujoco.mj_step(model, data)
        assert data.qfrc_constraint[0] < -1
        close([extras["delta_qpos"], extras["limit_forces"]], [data.qpos - start, data.qfrc_constraint], 1e-6)
        close([env.kinematics(extras["lagging_qpos"]).site_xpos(0), state.site_xpos[0]], [data.site_xpos[0]] * 2, 1e-6)
