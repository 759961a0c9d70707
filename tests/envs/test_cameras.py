"""What a task gives the ray tracer is what `mjv_updateScene` gives, and its pictures are the original's."""

import copy
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from PIL import Image

import jaxenv
from jaxenv.envs.mujoco import models
from jaxenv.envs.mujoco.models.extract import in_menagerie
from jaxenv.envs.mujoco.pictures.arrays import VISUAL_ARRAYS
from jaxenv.envs.mujoco.pictures.cameras import lens_of
from jaxenv.envs.mujoco.pictures.looks import reach
from jaxenv.envs.mujoco.pictures.patterns import generated
from jaxenv.mujoco import Marker, MujocoState, Staging, load_model
from jaxenv.physics.mujoco.model.visuals import Pattern
from tests.envs import real_pictures
from tests.envs.test_spatial_models import Own
from tests.helpers import DM_IDS, GYMNASIUM_IDS, close, equal, key, slow_but
from tests.render.real_renderer import RealRenderer

MODES = "fixed", "track", "trackcom", "targetbody", "targetbodycom"
SIZE = 48, 64
STAGE = f"""<mujoco><option timestep=".002"/><visual><global azimuth="70" elevation="-30"/><map znear=".02"/></visual>
<default><geom contype="0" conaffinity="0"/></default>
<asset>
  <texture name="unused" type="2d" builtin="flat" width="4" height="4"/>
  <texture type="skybox" builtin="gradient" rgb1=".4 .6 .8" rgb2="0 0 0" width="32" height="32"/>
  <texture name="tiles" type="2d" builtin="checker" rgb1=".2 .3 .4" rgb2=".7 .7 .6" width="64" height="64"/>
  <material name="tiles" texture="tiles" texrepeat="2 2"/>
  <material name="red" rgba=".8 .1 .1 1" specular=".9" shininess=".2" emission=".1"/>
  <mesh name="hull" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/><mesh name="wedge" vertex="0 0 0 .5 0 0 0 .4 0 0 0 .4"/>
  <hfield name="hill" nrow="3" ncol="3" size=".3 .3 .2 .05" elevation="0 0 0 0 1 .5 0 0 0"/>
</asset>
<worldbody>
  <geom name="floor" type="plane" size="3 3 .5" material="tiles"/><geom type="hfield" hfield="hill" pos="-.8 .6 .05"/>
  <light active="false"/><light type="point" pos="0 0 3"/><light name="lamp" pos="1 -1 3" dir="-1 1 -3"/>
  <camera name="flat" pos="0 -3 1.5" xyaxes="1 0 0 0 1 3" projection="orthographic" fovy="2"/>
  <camera name="shifted" pos="0 -3 1.5" xyaxes="1 0 0 0 1 3" sensorsize=".02 .015" resolution="64 48" focal=".03 .02"
    principal=".002 -.001"/>
  <body name="goal" mocap="true" pos=".6 .5 .4"><geom name="goal" type="box" size=".1 .15 .2" material="red"/></body>
  <body name="trunk" pos="0 0 .6" euler="10 20 30"><freejoint/>
    <geom type="ellipsoid" size=".3 .2 .15" material="red" rgba=".2 .7 .3 1"/>
    <geom type="mesh" mesh="hull" group="3"/><geom name="ghost" size=".4" rgba="1 0 0 0" mass="0"/>
    <site name="badge" type="cylinder" size=".08 .03" pos="0 -.2 .1" material="red"/><site size=".5" group="4"/>
    {"".join(f'<camera name="{x}" mode="{x}" target="arm" pos="-1 -2 1" xyaxes="2 -1 0 0 1 2"/>' for x in MODES)}
    {"".join(f'<light mode="{x}" target="arm" pos="0 1 2" dir="0 -1 -2" diffuse=".1 .1 .1"/>' for x in MODES)}
    <body name="arm" pos=".3 0 0"><joint axis="0 1 1"/><geom type="capsule" fromto="0 0 0 .4 0 .1" size=".07"/>
      <body pos=".4 0 .1"><joint type="slide"/><geom type="mesh" mesh="wedge" rgba=".9 .8 .2 1"/></body>
    </body>
  </body>
</worldbody></mujoco>"""
STRINGS = """<mujoco><default><geom contype="0" conaffinity="0"/><site group="4"/></default><worldbody>
  <site name="hook"/><site name="left" pos="-1 0 .1"/><site name="over" pos="-.4 0 1"/>
  <geom name="ball" size=".3" pos="-.5 0 0"/><geom name="rod" type="cylinder" size=".3 1" pos="-.5 0 0" euler="70 0 0"/>
  <body><joint type="slide" axis="1 0 0"/><joint type="slide"/><geom size=".01"/><site name="end"/></body>
</worldbody><tendon>
  <spatial range="0 1"><site site="hook"/><site site="end"/></spatial>
  <spatial stiffness="1" springlength="0 .9" rgba="0 0 1 1"><site site="end"/><site site="hook"/></spatial>
  <spatial><site site="left"/><geom geom="ball" sidesite="over"/><site site="end"/></spatial>
  <spatial><site site="left"/><geom geom="rod" sidesite="over"/><site site="end"/><pulley divisor="2"/>
    <site site="hook"/><site site="end"/></spatial>
  <spatial group="3"><site site="over"/><site site="end"/></spatial>
</tendon></mujoco>"""


@functools.cache
def stage():
    model = mujoco.MjModel.from_xml_string(STAGE)
    return Own(xml_file=load_model(model), readings=(), render_size=SIZE), model


def posed(model):
    """MuJoCo's data, and our state."""
    data = mujoco.MjData(model)
    data.qpos, data.mocap_pos = (0.2, 0.1, 0.7, 0.9, 0.1, -0.3, 0.2, 0.7, 0.1), [(0.7, 0.2, 0.3)]
    mujoco.mj_forward(model, data)
    return data, MujocoState(data.qpos, data.qvel, mocap_pos=data.mocap_pos, mocap_quat=data.mocap_quat)


def scene_of(model, data, camera_id=-1):
    scene, camera = mujoco.MjvScene(model, 1000), mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if camera_id >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera_id
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
    return scene


def assert_is_mujocos_scene(env, model, camera):
    data, state = posed(model)
    scene = scene_of(model, data, camera if camera == -1 else model.camera(camera).id)
    (shot, chosen), eye = env._shot(state, Staging(), camera), mujoco.mjv_averageCamera(*scene.camera)
    close(shot.view.pos, eye.pos)
    close(shot.view.mat, np.transpose([np.cross(eye.forward, eye.up), eye.up, -eye.forward]))
    lens, scale = lens_of(chosen, SIZE), 1 if eye.orthographic else eye.frustum_near
    half_width = eye.frustum_width or eye.frustum_top * SIZE[1] / SIZE[0]
    edges = eye.frustum_center - half_width, eye.frustum_center + half_width, eye.frustum_bottom, eye.frustum_top
    close(lens[1:], [*np.divide(edges, scale), eye.orthographic])
    close([shot.scene.znear, shot.scene.zfar], [eye.frustum_near, eye.frustum_far], 1e-4)

    rgba = np.array([x.rgba for x in shot.scene.shapes] if shot.frame.rgba is None else shot.frame.rgba)
    geoms, seen = scene.geoms[: scene.ngeom], rgba[:, 3] > 0
    equal(shot.labels[seen], [(x.objid, x.objtype) for x in geoms])
    for ours, name in (shot.frame.pos, "pos"), (shot.frame.mat, "mat"), (rgba, "rgba"):
        close(ours[seen], [getattr(x, name) for x in geoms])
    materials = [x.material[:4] for x, is_seen in zip(shot.scene.shapes, seen, strict=True) if is_seen]
    close(materials, [(x.emission, x.specular, x.shininess, x.reflectance) for x in geoms])

    lights = [x for x in scene.lights[: scene.nlight] if x.type != mujoco.mjtLightType.mjLIGHT_POINT]
    close(shot.frame.light_pos[1:], [x.pos for x in lights[1:]])
    close(shot.frame.light_dir[1:], [x.dir for x in lights[1:]])
    for name in "ambient", "diffuse", "specular":
        varied = getattr(shot.frame, f"light_{name}")
        ours = [getattr(x, name) for x in shot.scene.lights] if varied is None else varied
        close(ours, [getattr(x, name) for x in lights])


@pytest.mark.parametrize("camera", slow_but([*MODES, "flat", "shifted", -1], ["trackcom", "targetbody"]))
def test_the_scene_is_mujocos(camera):
    assert_is_mujocos_scene(*stage(), camera)


@pytest.mark.parametrize("camera", slow_but(MODES, ["trackcom"]))
def test_the_arrays_give_mujocos_scene_after_set_const(camera):
    (env, own), rng = stage(), np.random.default_rng(0)
    model, names = copy.copy(own), [*VISUAL_ARRAYS, "body_mass"]
    for name in names:
        close(env.model_info.array(name), array := getattr(model, name))
        array[1:] = rng.uniform(0.1, 1, array[1:].shape) if name != "cam_pos" else array[1:] + 0.3
    model.geom("goal").rgba, model.geom("floor").rgba[3] = 0.5, 0
    model.geom("goal").rgba[3], model.body("goal").mass = 1, own.body("goal").mass
    model.cam_quat /= np.linalg.norm(model.cam_quat, axis=1, keepdims=True)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    model.stat.extent = own.stat.extent
    assert_is_mujocos_scene(env.replace(**{name: getattr(model, name) for name in names}), model, camera)


def test_tendons_hang_wrap_and_redden_as_in_mujoco():
    model = mujoco.MjModel.from_xml_string(STRINGS)
    env, data = Own(xml_file=load_model(model), readings=()), mujoco.MjData(model)
    shot_at = jax.jit(lambda qpos: env._shot(MujocoState(qpos, 0 * qpos), Staging(), -1)[0]._replace(scene=None))
    for qpos in [(0.3, -0.2), (0.02, -0.5), (0.003, 0.4), (0.7, -0.71), (0.8, 0.6003), (0.5, 2.0)]:
        data.qpos = qpos
        mujoco.mj_forward(model, data)
        scene, (_, frame, _, labels) = scene_of(model, data), shot_at(data.qpos)
        real = [x for x in scene.geoms[: scene.ngeom] if x.objtype == mujoco.mjtObj.mjOBJ_TENDON]
        assert {x.objid for x in real} == {0, 1, 2, 3}
        for tendon in range(4):
            own, theirs = (
                np.all(np.equal(labels, (tendon, real[0].objtype)), axis=1),
                [x for x in real if x.objid == tendon],
            )
            ours = frame.pos[own], frame.mat[own][:, :, 2] * frame.size[own][:, 1:2]
            mujocos = np.array([x.pos for x in theirs]), np.array([x.mat[:, 2] * x.size[2] for x in theirs])
            assert max(farthest(ours, mujocos), farthest(mujocos, ours)) < (2e-4 if tendon < 2 else 5e-3)
            close(frame.rgba[own][0], theirs[0].rgba, 2e-3)


def farthest(first, second):
    """How far the ends of some line segments get from others. Each has its middle, and the way from there to an end."""
    ends, (middles, halves) = np.vstack([first[0] + first[1], first[0] - first[1]]), map(np.asarray, second)
    offsets = ends[:, None] - middles[None]
    along = np.clip((offsets * halves).sum(-1) / np.maximum((halves**2).sum(-1), 1e-20), -1, 1)
    return np.linalg.norm(offsets - along[..., None] * halves, axis=-1).min(axis=1).max()


@pytest.mark.parametrize("kind", ["2d", "cube"])
@pytest.mark.parametrize("builtin", ["gradient", "checker", "flat"])
@pytest.mark.parametrize("mark", ["none", "edge", "cross", "random"])
def test_a_generated_texture_has_mujocos_bytes(kind, builtin, mark):
    pattern = Pattern(builtin, 38, 21, (0.1, 0.6, 1.0), (0.8, 0.2, 0.4), mark, (1.0, 0.9, 0.0), 0.2)
    attributes = " ".join(f'{name}="{" ".join(map(str, np.ravel(x)))}"' for name, x in pattern._asdict().items())
    xml = f'<mujoco><asset><texture name="it" type="{kind}" {attributes}/></asset></mujoco>'
    equal(generated(pattern, kind == "cube").ravel(), mujoco.MjModel.from_xml_string(xml).tex_data)


@pytest.mark.parametrize("camera", slow_but(["trackcom", "flat", "shifted", -1], ["trackcom"]))
def test_colour_depth_and_segmentation_are_those_of_mujocos_renderer(camera):
    env, model = stage()
    data, state = posed(model)
    with RealRenderer(copy.copy(model), SIZE) as real:
        real.update(data, camera if camera == -1 else model.camera(camera).id)
        rgb, (depth, numbers) = real.draw(), real.look()
        labels = np.array([*((x.objid, x.objtype) for x in real.scene.geoms[: real.scene.ngeom]), (-1, -1)])
    ours = jax.jit(lambda: [env.render_camera(state, camera, kind=x) for x in ("rgb", "depth", "segmentation")])()
    assert [x.dtype for x in ours] == [np.uint8, np.float32, np.int32]
    assert np.abs(ours[0] - rgb).mean() < 4
    around = np.lib.stride_tricks.sliding_window_view(np.pad(numbers, 1, "edge"), (3, 3))
    inside = np.ptp(around, axis=(2, 3)) == 0
    assert len(np.unique(numbers[inside])) > 3
    equal(ours[2][inside], labels[numbers[inside]])
    assert np.quantile(np.abs(ours[1] / depth - 1)[inside], 0.99) < 0.01


def assert_as_near_as_required(pictures, has_skin=False):
    everywhere, _, on_the_robot, mujocos_own = pictures.errors()
    assert everywhere <= (6 if has_skin else 4)
    assert on_the_robot <= (45 if has_skin else 2 * mujocos_own)


# One of each model, and of each way in which a task changes it.
CHOSEN = """acrobot-swingup ball_in_cup-catch cartpole-two_poles cheetah-run dog-walk finger-spin finger-turn_hard
fish-upright fish-swim humanoid-run lqr-lqr_2_1 manipulator-insert_peg point_mass-easy quadruped-escape
quadruped-walk reacher-hard stacker-stack_2 swimmer-swimmer6 walker-walk"""


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [x for x in DM_IDS if x.removeprefix("dm_control/")[:-3] in CHOSEN.split()])
def test_a_picture_is_dm_controls(env_id):
    assert_as_near_as_required(*real_pictures.of_dm_control(env_id, [84], 2, 2), has_skin="dog" in env_id)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "camera"),
    [(x, None) for x in GYMNASIUM_IDS if x.endswith("-v5") and "Standup" not in x]
    + [("Hopper-v5", -1), ("InvertedDoublePendulum-v4", None), ("Pusher-v4", None)],
)
def test_a_picture_is_gymnasiums(env_id, camera):
    assert_as_near_as_required(*real_pictures.of_gymnasium(env_id, [84], 2, 2, camera=camera))


def test_gymnasiums_pose_lags_by_a_physics_step():
    env, model = (
        jaxenv.make("HalfCheetah-v5"),
        mujoco.MjModel.from_xml_path(str(models.in_gymnasium("half_cheetah.xml"))),
    )
    data = mujoco.MjData(model)
    data.ctrl, data.qvel[0] = 1, 8
    mujoco.mj_step(model, data, nstep=5)
    state = MujocoState(data.qpos, data.qvel)
    close(env._shot(state, env.staging(state), None)[0].frame.pos, data.geom_xpos)


def test_a_task_stages_what_every_camera_shows():
    class Staged(Own):
        def staging(self, state):
            ball = Marker("sphere", (0.2,), state.qpos[:3] + jnp.array([0, 0, 0.6]))
            moves = {"geom_xpos": {"goal": (0, 1, 2)}, "light_xpos": {"lamp": (3, 4, 5)}}
            return Staging([ball], ["floor"], site_size={"badge": (0.3,)}, **moves)

    (own, model), state = stage(), posed(stage()[1])[1]
    env = Staged(xml_file=own.xml_file, readings=())
    shot, _ = env._shot(state, env.staging(state), "fixed")
    rows = {tuple(label): i for i, label in enumerate(shot.labels.tolist())}
    assert (model.geom("floor").id, 5) not in rows
    close(shot.frame.pos[rows[model.geom("goal").id, 5]], (0, 1, 2))
    close(shot.frame.pos[rows[0, 0]], (0.2, 0.1, 1.3))
    close(shot.scene.shapes[rows[0, 6]].size[:2], (0.3, 0.03))
    close(shot.frame.light_pos[1], (3, 4, 5))


def test_the_default_camera_is_the_originals():
    ids = {"dm_control/cheetah-run-v0": 0, "dm_control/quadruped-fetch-v0": 2, "Humanoid-v5": 0, "Reacher-v5": -1}
    assert {env_id: jaxenv.make(env_id)._camera_id() for env_id in ids} == ids
    assert jaxenv.make("dm_control/cheetah-run-v0", camera="back")._camera_id() == 1
    assert jaxenv.make("dm_control/cheetah-run-v0", camera_azimuth=30.0)._camera_id() == -1


def test_a_steered_camera_follows_the_robot():
    env = jaxenv.make("HalfCheetah-v5", camera_azimuth=180.0, camera_elevation=0.0, camera_distance=2.0)
    here, there = (
        env._shot(MujocoState(env.init_qpos + x * np.eye(9)[0], env.init_qvel), Staging(), None) for x in (0, 7)
    )
    close(there[0].view.pos - here[0].view.pos, (7, 0, 0))
    close(here[0].view.mat[:, 2], (1, 0, 0))
    assert here[0].view.pos[0] == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_each_instance_has_its_own_colours_lights_and_camera():
    env = jaxenv.make("dm_control/pendulum-swingup-v0", render_size=(24, 24))
    own = {name: env.model_info.array(name) for name in ("mat_rgba", "light_diffuse", "cam_pos")}
    factors = 1 - 0.5 * np.eye(4)[1:, :, None, None]  # Instance 0 keeps them all.
    per_env = {name: array[None] * factor for (name, array), factor in zip(own.items(), factors, strict=True)}
    envs = jaxenv.vectorize(env, 4, per_env=per_env)
    state = envs.reset(key())[0]
    for i in range(4):
        picture, (alone, own_state) = jax.jit(envs.render)(state, i), envs.instance(state, i)
        assert np.abs(jax.jit(type(env).render)(alone, own_state) - np.float32(picture)).mean() < 0.1
        assert (np.abs(jax.jit(env.render)(own_state) - np.float32(picture)).mean() > 0.5) == (i > 0)


@pytest.mark.slow
def test_the_arrays_can_be_drawn_for_each_episode_and_are_checked():
    env = stage()[0].replace(max_episode_steps=5)
    own = {name: env.model_info.array(name) for name in VISUAL_ARRAYS}

    def drawn(key, factor):
        return {name: x * factor * jax.random.uniform(key, minval=0.9) for name, x in own.items()}

    envs = jaxenv.vectorize(env, 2, randomize=functools.partial(drawn, factor=1.0))
    assert jax.eval_shape(lambda: envs.render(envs.reset(key())[0])).shape == (*SIZE, 3)
    with pytest.raises(ValueError, match="geom_rgba must be between 0 and 1"):
        jaxenv.vectorize(env, 2, randomize=functools.partial(drawn, factor=255.0)).reset(key())


def test_the_physics_gets_no_visuals_and_a_built_in_task_reads_none(monkeypatch):
    brighter = Own(xml_file=load_model(mujoco.MjModel.from_xml_string(STAGE.replace('".1 .1 .1"', '".3 .3 .3"'))))
    assert brighter.xml_file != stage()[0].xml_file
    assert brighter._engine.model == stage()[0]._engine.model
    assert len(brighter._visuals.meshes) == 1
    assert len(brighter._visuals.textures) == 2
    monkeypatch.setattr(models, "VISUALS", None)
    for env_id in "dm_control/reacher-easy-v0", "Hopper-v5", "Go1Walk-v0", "PandaLift-v0":
        assert jaxenv.make(env_id).model_info.nq


def test_no_built_in_model_has_a_mesh_or_an_image():
    for name in models.built_in_names():
        visuals = models.with_visuals(models.built_in_model(name)).visuals
        assert not visuals.meshes
        assert not any(x.pixels for x in visuals.textures)


@pytest.mark.parametrize("env_id", ["Go1Walk-v0", "G1Walk-v0", "PandaLift-v0"])
def test_a_built_in_robot_lacks_no_link(env_id):
    env = jaxenv.make(env_id)
    shown = {x.body for x in env._visuals.geoms if env._visuals.is_visible(x) and reach(x) > 0}
    assert {i for i, body in enumerate(env.model_info.bodies) if body.mass > 0.01} <= shown


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["xml_file", "visual_file"])
def test_a_walking_robot_shows_its_real_meshes(keyword):
    path = in_menagerie("unitree_go1") / "go1.xml"
    env, model = jaxenv.make("Go1Walk-v0", **{keyword: path}), mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    data.qpos = env.robot.qpos
    mujoco.mj_forward(model, data)
    shot, _ = env._shot(MujocoState(data.qpos, data.qvel), Staging(), None)
    is_mesh, real = np.array([x.kind == "mesh" for x in shot.scene.shapes]), model.geom_group == 2
    close(shot.frame.pos[is_mesh], data.geom_xpos[real])
    equal(
        [len(x.data.faces) for x in shot.scene.shapes if x.kind == "mesh"], model.mesh_facenum[model.geom_dataid[real]]
    )
    assert (shot.labels[:, 1] == 5).sum() == 1 + is_mesh.sum()


def test_bad_input_is_refused(tmp_path):
    (env, model), state = stage(), posed(stage()[1])[1]
    (tmp_path / "it.xml").write_text(STAGE.replace('builtin="flat" width="4" height="4"', 'file="wood.png"'))
    (tmp_path / "other.xml").write_text(STRINGS)
    calls = {
        "no camera 'side'.*0 or 'flat'.*-1 for the free": lambda: env.replace(camera="side"),
        "no camera 7": lambda: env.render_camera(state, 7),
        "no camera -2": lambda: env.render_camera(state, -2),
        "no camera True": lambda: env.render_camera(state, True),
        "kind must be one of": lambda: env.render_camera(state, kind="normals"),
        "height and width": lambda: env.render_camera(state, size=84),
        "height must be at least 1": lambda: env.render_camera(state, size=(0, 84)),
        "4,?096": lambda: env.render_camera(state, size=(84, 5000)),
        "no geom or site 'flor'": lambda: env.render_pose(state.qpos, hide=["flor"]),
        "cam_pos places the model's own": lambda: env.replace(cam_pos=model.cam_pos).render_camera(state, -1),
        "lookat aims the free": lambda: env.replace(camera=0).render_pose(state.qpos, lookat=(0, 0, 0)),
        "box's size needs 3": lambda: env.render_pose(state.qpos, marker=Marker("box", (0.1,), (0, 0, 0))),
        "at most 3": lambda: env._shot(state, Staging(geom_size={"goal": (1, 1, 1, 1)}), 0),
        "hfield.*cannot be resized": lambda: env._shot(state, Staging(geom_size={1: (1,)}), 0),
        "camera_azimuth must be finite": lambda: env.replace(camera_azimuth=np.nan),
        r"cam_pos must have shape \(7, 3\)": lambda: env.replace(cam_pos=np.zeros(3)),
        "geom_rgba must be between 0 and 1": lambda: env.replace(geom_rgba=255 * model.geom_rgba),
        "light_dir must be without a row of zeros": lambda: env.replace(light_dir=0 * model.light_dir),
        "wood.png.*a texture or a mesh, is missing": lambda: Own(xml_file=tmp_path / "it.xml"),
        "no visible geom on a body": lambda: env.replace(visual_file=tmp_path / "other.xml"),
    }
    for message, call in calls.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    Image.new("RGBA", (4, 4)).save(tmp_path / "wood.png")
    assert Own(xml_file=tmp_path / "it.xml").model_info.cameras[:2] == ["flat", "shifted"]
