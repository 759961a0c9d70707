"""A run that observes pixels keeps all that its pictures need, and another run keeps little of it."""

import contextlib
import dataclasses
import json

import pytest

import jaxenv
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.mujoco import FlatView
from jaxenv.training import PixelConfig
from jaxenv.training.preparation import prepare
from jaxenv.training.runs import assets
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.wrappers import PixelObservation
from tests.training.test_what_defines_a_run import ID, SHORT, edit, spec_for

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
    env, folder = jaxenv.make(ID, **{keyword: robot}), tmp_path / "run"
    visuals = env._visuals
    spec = begin(folder, {keyword: robot}, pixels=PixelConfig())
    assert visuals.meshes
    robot.unlink()
    assert env_of(spec)._visuals == visuals
    assert env_of(spec)._engine.max_contacts == env._engine.max_contacts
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


def test_a_visual_file_that_is_given_for_a_stored_run_counts(robot, tmp_path):
    env = jaxenv.make(ID, visual_file=robot, max_contacts=None)
    asset, other = assets.asset_of(env, with_pictures=True), in_gymnasium("inverted_double_pendulum.xml")
    assert (
        assets.maker(asset)(ID, visual_file=other, max_contacts=None)._engine.max_contacts == env._engine.max_contacts
    )
    assert assets.maker(asset, ["visual_file"])(ID, visual_file=other) == jaxenv.make(ID, visual_file=other)


@pytest.mark.slow
def test_a_run_on_the_pictures_of_an_earlier_release_is_refused_unless_they_are_still_drawn():
    class Flat(type(jaxenv.make(ID))):
        flat_view = FlatView()

    envs, flat = (PixelObservation(jaxenv.vectorize(x, 2), (36, 36)) for x in (jaxenv.make(ID), Flat()))
    spec = spec_for(envs)
    spec_for(envs, earlier=spec)
    released = dataclasses.replace(spec, env_fields={x: y for x, y in spec.env_fields.items() if "geom_rgba" not in x})
    spec_for(flat, earlier=released)
    with pytest.raises(ValueError, match=r"pictures of an earlier jaxenv.*Train it again"):
        spec_for(envs, earlier=released)
