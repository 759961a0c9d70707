"""The ray tracer on its own, against MuJoCo's renderer on the very scenes that MuJoCo makes."""

import dataclasses
import functools
import io

import jax
import mujoco
import numpy as np
import pytest
from PIL import Image

from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE
from jaxenv.kernels.targets.cuda import first_use
from jaxenv.render import raytrace
from jaxenv.render.raytrace import assets, decimation
from tests.kernels.targets import (
    assemble,
    assert_same_bits,
    by_host_reference,
    interpret_launch,
    interpreted,
    lowered_launch,
    ptx_of,
)
from tests.kernels.test_physics import recording
from tests.render.real_renderer import RealRenderer

SIZE = 75, 141  # Two tiles wide, and no multiple of a block.
SKY = '<texture type="skybox" builtin="gradient" rgb1=".4 .6 .9" rgb2=".1 0 .1" width="64"/>'
SPOT = '<light pos="-1 -1 3" dir=".3 .3 -1" diffuse=".6 .5 .4" ambient=".1 .1 .1" attenuation=".5 .1 .02"/>'
SUN = '<light type="directional" pos="1 -1 2" dir="-.4 .5 -1" diffuse=".3 .4 .5"/>'
FLOOR = '<geom type="plane" size="2 1.3 .3" material="floor"/>'
SOLIDS = {
    "sphere": 'size=".2"',
    "capsule": 'size=".1 .2"',
    "ellipsoid": 'size=".12 .2 .3"',
    "cylinder": 'size=".15 .2"',
    "box": 'size=".1 .2 .25"',
}


def solids(look):
    return "".join(
        f'<geom type="{kind}" {size} pos="{0.5 * i - 1} {0.2 * (i % 2)} .3" euler="{50 * i} 30 {20 * i}" {look}/>'
        for i, (kind, size) in enumerate(SOLIDS.items())
    )


def torus(is_mapped):
    """As the text of an OBJ file, with 3,200 triangles."""
    u, v = (x.ravel() for x in np.meshgrid(np.linspace(0, 1, 41), np.linspace(0, 1, 41), indexing="ij"))
    ring, turn = 0.3 + 0.12 * np.cos(2 * np.pi * v), 2 * np.pi * u
    points = np.c_[ring * np.cos(turn), ring * np.sin(turn), 0.12 * np.sin(2 * np.pi * v)].round(6)
    quads = (np.arange(41 * 41).reshape(41, 41)[:-1, :-1].reshape(-1, 1) + np.array([[1, 42, 43, 2]])).tolist()
    lines = [f"v {x} {y} {z}" for x, y, z in points] + [f"vt {a} {b}" for a, b in zip(u, v, strict=True)] * is_mapped
    return "\n".join(lines + ["f " + " ".join(f"{i}/{i}" if is_mapped else str(i) for i in each) for each in quads])


MESHES = """<geom type="mesh" mesh="ring" pos="-.8 0 .4" euler="60 20 0" rgba=".8 .5 .3 1"/>
    <geom type="mesh" mesh="mapped" pos="0 .1 .4" euler="70 -20 0" material="flat"/>
    <geom type="mesh" mesh="ring" pos=".8 0 .3" euler="20 20 0" material="uniform"/>"""
SCENES = {
    "solids": {"world": SPOT + FLOOR + solids('rgba=".8 .5 .3 1"'), "assets": SKY},
    "two lights": {"world": SPOT + SUN + FLOOR + solids('material="shiny"')},
    "no lights": {"world": FLOOR + solids('material="shiny"'), "visual": '<headlight active="0"/>'},
    "flat textures": {"world": SUN + FLOOR + solids('material="flat"')},
    "uniform textures": {
        "world": SUN + '<geom type="plane" size=".9 0 1" material="uniform"/>' + solids('material="uniform"')
    },
    "cube textures": {"world": SUN + FLOOR + solids('material="cube"')},
    "glass": {
        "world": SPOT + FLOOR + solids('rgba=".2 .8 .3 .4"') + '<geom size=".25" pos="0 .5 .4" rgba="1 0 0 .3"/>'
        '<geom type="plane" size=".4 .3 .1" pos=".5 -.6 .4" zaxis="0 1 0"/><geom size=".1" pos="-.3 -.4 .4"/>',
        "assets": SKY,
    },
    "box as mirror": {
        "world": SPOT + '<geom type="box" size="1.3 .7 .1" pos="0 0 -.1" material="floor"/>' + solids("")
    },
    "haze": {
        "world": SUN + '<geom type="plane" size="0 0 1" material="floor"/>' + solids(""),
        "assets": SKY,
        "visual": '<map zfar="8"/><rgba haze=".9 .8 .7 1"/>',
    },
    "orthographic": {
        "world": SPOT + FLOOR + solids('material="flat"'),
        "assets": SKY,
        "lens": 'projection="orthographic" fovy="1.6"',
    },
    "one sample": {"world": SPOT + FLOOR + solids(""), "visual": '<quality offsamples="0"/>'},
    "height field": {
        "world": SUN + '<geom type="hfield" hfield="hills" euler="0 0 20" material="floor"/>' + solids("")
    },
    "meshes": {"world": SPOT + FLOOR + MESHES},
    "nothing": {"world": "", "assets": SKY},
}


@functools.cache
def real(name, size=SIZE):
    """MuJoCo's picture, that picture drawn five times as large and shrunk, depth and numbers, and our inputs."""
    parts, image = SCENES[name], io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(40, 255, (4, 4, 3), np.uint8)).resize((48, 48)).save(image, "PNG")
    heights = " ".join(map(str, np.random.default_rng(1).random(7 * 9)))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><statistic extent="2"/><visual>{parts.get("visual", "")}</visual><asset>{parts.get("assets", "")}
        <texture name="check" type="2d" builtin="checker" rgb1=".2 .3 .4" rgb2=".5 .6 .6" width="50" height="70"/>
        <texture name="flat" type="2d" file="image.png" colorspace="sRGB"/><texture name="cube" file="image.png"/>
        <material name="floor" texture="check" texrepeat="2 2" texuniform="true" reflectance=".4"/>
        <material name="flat" texture="flat" texrepeat="2 1"/><material name="cube" texture="cube" texuniform="true"/>
        <material name="uniform" texture="flat" texrepeat="3 4" texuniform="true"/>
        <material name="shiny" rgba=".3 .5 .8 1" specular="1" shininess=".1" emission=".2"/>
        <mesh name="ring" file="ring.obj"/><mesh name="mapped" file="mapped.obj"/>
        <hfield name="hills" nrow="7" ncol="9" size="1.4 .9 .25 .1" elevation="{heights}"/></asset><worldbody>
        <camera pos=".2 -2 1" xyaxes="1 .1 0 0 .35 1" {parts.get("lens", "")}/>{parts["world"]}</worldbody></mujoco>""",
        {"image.png": image.getvalue(), "ring.obj": torus(False).encode(), "mapped.obj": torus(True).encode()},
    )
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    with RealRenderer(model, size, scale=5) as renderer:
        renderer.update(data, 0)
        return renderer.draw(), renderer.draw(scale=5), renderer.look(), renderer.inputs()


def ours(function, scene, frame, lens, view):
    return jax.device_get(jax.jit(lambda frame, view: function(scene, frame, lens, view))(frame, view))


@pytest.mark.sampled
@pytest.mark.parametrize("name", SCENES)
def test_the_picture_is_as_near_to_mujocos_as_mujocos_own_at_a_larger_size(name):
    expected, shrunk, (_, numbers), inputs = real(name)
    picture = ours(raytrace.draw, *inputs)
    assert (picture.shape, picture.dtype) == ((*SIZE, 3), np.uint8)
    assert abs(picture - expected).mean() < 1.5
    for shown in (numbers == number for number in np.unique(numbers)):
        assert abs(picture - expected)[shown].mean() < 1.2 + 1.5 * abs(shrunk - expected)[shown].mean()


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["glass", "orthographic", "height field", "meshes", "nothing"])
def test_depth_and_numbers_are_mujocos_away_from_edges(name):
    *_, (expected_depth, expected_numbers), inputs = real(name)
    depth, numbers = ours(raytrace.look, *inputs)
    is_inside = np.all([np.roll(expected_numbers, x, y) == expected_numbers for x in (-1, 1) for y in (0, 1)], axis=0)
    np.testing.assert_array_equal(numbers[is_inside], expected_numbers[is_inside])
    assert np.mean(numbers != expected_numbers) < 0.002
    # MuJoCo's round shapes are polygons, which lie up to a hundredth of their radius inside.
    np.testing.assert_allclose(depth[is_inside], expected_depth[is_inside], atol=0.006, rtol=1e-4)
    assert np.median(abs(depth / expected_depth - 1)) < 1e-5


def test_a_frame_does_not_depend_on_the_others_in_its_batch_and_passes_no_gradient():
    scene, frame, lens, view = real("solids")[-1]
    places = frame.pos[None] + np.array([0, np.nan, 0.1, np.inf, 1e30])[:, None, None]

    def draw(pos):
        return raytrace.draw(scene, frame._replace(pos=pos), lens, view)

    pictures = jax.jit(jax.vmap(draw))(places)
    for i in (0, 2):
        np.testing.assert_array_equal(
            pictures[i], ours(raytrace.draw, scene, frame._replace(pos=places[i]), lens, view)
        )
    assert jax.eval_shape(jax.grad(lambda x: x.sum() * draw(x).mean()), frame.pos).shape == frame.pos.shape


@pytest.mark.slow
def test_a_frame_can_replace_sizes_and_colours_also_in_float64():
    scene, frame, lens, view = real("solids")[-1]
    glass = real("glass")[-1][0].shapes[: len(scene.shapes)]
    shapes = (glass[0], *(x._replace(size=tuple(0.7 * side for side in x.size)) for x in glass[1:]))
    lights = tuple(light._replace(diffuse=(0.1, 0.2, 0.6)) for light in scene.lights)
    expected = ours(raytrace.draw, scene._replace(shapes=shapes, lights=lights), frame, lens, view)
    arrays = {name: np.array([getattr(x, name) for x in shapes]) for name in ("size", "rgba")}
    frame = frame._replace(**arrays, light_diffuse=np.array([light.diffuse for light in lights]))
    with jax.enable_x64():
        assert abs(ours(raytrace.draw, scene, frame, lens, view).astype(int) - expected).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["meshes", "height field"])
def test_the_ptx_gives_the_host_references_bits_and_assembles(name, monkeypatch):
    inputs, calls = real(name, (12, 20))[-1], recording(monkeypatch)
    raytrace.draw(*inputs), raytrace.look(*inputs)
    assert {"draw_tile", "look_at_tile"} <= {kernel.options.name for kernel, *_ in calls}
    for kernel, operands, on_cpu in calls:
        results = interpreted(kernel, *operands)
        expected = by_host_reference(kernel, *operands)
        assert_same_bits([x.view(y.dtype) for x, y in zip(results, expected, strict=True)], expected)
        if kernel.options.name == "draw_tile":
            assert abs(results[0].view(np.uint8).astype(int) - on_cpu[0].view(np.uint8)).mean() < 0.2
        for architecture in ("sm_75", "sm_90"):
            assert f"for '{architecture}'" in assemble(ptx_of(kernel, *operands), architecture)


@pytest.mark.slow
def test_the_kernels_pass_a_cards_first_use_on_made_up_tables(monkeypatch):
    """An interpreter of PTX stands in for the card. A made-up tree of boxes has circles."""
    scene, frame, lens, view = real("meshes", (12, 20))[-1]
    names = []

    def run_on(card, launch, rows):
        names.append(lowered_launch(launch, *rows)[0]["name"])
        return interpret_launch(launch, *rows)

    monkeypatch.setattr(first_use, "_run_on", run_on)
    monkeypatch.setattr(first_use, "_one_card_of_each_kind", lambda: jax.devices()[:1])
    jax.clear_caches()
    traced = jax.jit(lambda frame: raytrace.draw(scene, frame, lens, view)).trace(frame)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()  # A kernel that failed would warn.
    assert text.count("__gpu$xla.gpu.ptx") == len(names) == 5
    assert "stablehlo.while" not in text
    jax.clear_caches()


@pytest.mark.slow
@pytest.mark.every_jax
@pytest.mark.parametrize("name", ["glass", "meshes"])
def test_plain_jax_draws_the_same(name, monkeypatch):
    inputs = real(name, (12, 20))[-1]
    expected = ours(raytrace.draw, *inputs)
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, "1")
    monkeypatch.setattr(jax.ffi, "ffi_call", None)
    jax.clear_caches()
    assert abs(ours(raytrace.draw, *inputs).astype(int) - expected).mean() < 0.2
    jax.clear_caches()


def test_each_level_of_a_mesh_keeps_to_its_error_with_fewer_triangles():
    mesh = real("meshes")[-1][0].shapes[1].data
    least_error, levels = decimation.coarser_levels(mesh)
    counts, axis = [len(each.faces) for each in levels], np.ptp(mesh.vertices, axis=0).argmin()
    assert counts == sorted(counts, reverse=True)
    assert counts[4] < len(mesh.faces) / 5
    for i, level in enumerate(levels):
        middles = level.vertices[level.faces].mean(axis=1)
        from_ring = np.hypot(np.linalg.norm(np.delete(middles, axis, axis=1), axis=1) - 0.3, middles[:, axis])
        assert np.sqrt(np.mean((from_ring - 0.12) ** 2)) < 0.001 + least_error * 2**i


def test_what_is_past_a_limit_is_refused():
    scene, frame, lens, view = real("meshes")[-1]
    ring, mapped = scene.shapes[1:3]
    many = dataclasses.replace(ring.data, faces=np.zeros((assets.MOST_TRIANGLES + 1, 3), np.uint8))
    large = mapped.material._replace(texture=raytrace.Texture(np.zeros((8192, 4097, 3), np.uint8)))
    for shape, message in ((ring._replace(data=many), "triangles"), (mapped._replace(material=large), "textures")):
        with pytest.raises(ValueError, match=message):
            raytrace.draw(scene._replace(shapes=(shape,)), frame, lens, view)
    with pytest.raises(ValueError, match="from 1 to 4,096"):
        raytrace.draw(scene, frame, lens._replace(size=(4097, 8)), view)
