"""A run that observes pixels keeps all that its pictures need, and another run keeps little of it."""

import contextlib
import json

import pytest

import jaxenv
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.training import PixelConfig
from jaxenv.training.preparation import prepare
from jaxenv.training.runs import assets
from jaxenv.training.runs.run_folder import RunFolder
from tests.training.test_what_defines_a_run import ID, SHORT, edit

LOOKS = """<asset>
  <texture type="skybox" builtin="gradient" width="400" height="400"/>
  <mesh name="ball" builtin="sphere" params="4" scale=".1 .1 .1"/>
</asset><worldbody><light diffuse=".5 .5 .5"/>"""


@pytest.fixture
def robot(tmp_path):
    (path := tmp_path / "robot.xml").write_text(in_gymnasium("inverted_pendulum.xml").read_text())
    edit(path, "<worldbody>", LOOKS)
    edit(path, '<body name="pole"', '<geom type="mesh" mesh="ball" mass="0"/><body name="pole"')
    return path


def prepared(parameters=None, earlier=None, pixels=None):
    options = {"num_envs": 2, "seed": None, "num_seeds": None, "pixels": pixels}
    with contextlib.ExitStack() as cleanup:
        return prepare(ID, SHORT, parameters=parameters, earlier=earlier, cleanup=cleanup, **options)[1]


def begin(folder, *args, **keywords):
    with RunFolder(folder).writing(prepared(*args, **keywords), resume=False):
        return RunFolder(folder).read_spec()


def env_of(spec):
    return assets.maker(spec.asset)(ID, **spec.parameters)


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["xml_file", "visual_file"])
def test_a_run_from_pixels_draws_the_same_without_its_file(keyword, robot, tmp_path):
    visuals, folder = jaxenv.make(ID, **{keyword: robot})._visuals, tmp_path / "run"
    spec = begin(folder, {keyword: robot}, pixels=PixelConfig())
    assert visuals.meshes
    robot.unlink()
    assert env_of(spec)._visuals == visuals
    RunFolder(folder).check_usable(prepared(earlier=spec), resume=True)


def test_a_run_from_pixels_refuses_other_lights(robot, tmp_path):
    spec = begin(folder := tmp_path / "run", {"xml_file": robot}, pixels=PixelConfig())
    edit(robot, ".5 .5 .5", ".9 .9 .9")
    with pytest.raises(ValueError, match="another model in xml_file"):
        RunFolder(folder).check_usable(prepared({"xml_file": robot}, spec), resume=True)


@pytest.mark.parametrize("keyword", ["xml_file", "visual_file"])
def test_another_run_stays_small_and_shows_the_meshes_while_it_has_its_file(keyword, robot, tmp_path):
    spec = begin(folder := tmp_path / "run", {keyword: robot})
    assert sum(path.stat().st_size for path in folder.iterdir() if path.is_file()) < 100_000
    edit(robot, ".5 .5 .5", ".9 .9 .9")
    RunFolder(folder).check_usable(prepared({keyword: robot}, spec), resume=True)
    assert env_of(spec)._visuals.meshes
    robot.unlink()
    RunFolder(folder).check_usable(prepared(earlier=spec), resume=True)
    shown = [x.kind for x in env_of(spec)._visuals.geoms if x.is_shown]
    assert len(shown) == 4
    assert "mesh" not in shown


@pytest.mark.slow
def test_a_run_without_visuals_is_drawn_in_its_geoms_colours(robot, tmp_path):
    begin(folder := tmp_path / "run", {"xml_file": robot})
    config = json.loads((folder / "config.json").read_text())
    del config["asset"]["content"]["visuals"]
    (folder / "config.json").write_text(json.dumps(config))
    robot.unlink()
    env = env_of(RunFolder(folder).read_spec()).replace(render_size=(40, 40))
    red, green, blue = env.render_pose(env.init_qpos).astype(int).T
    assert ((red < 30) & (green > 80) & (blue > 80)).any()  # The pole.
