"""A built-in model's visuals, without any mesh or image from its source."""

import dataclasses
from collections.abc import Iterable
from xml.etree import ElementTree

from jaxenv.envs.mujoco.pictures.looks import without_meshes
from jaxenv.envs.mujoco.pictures.patterns import generated
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.model.visuals import Array, Pattern, Texture


def with_stand_ins(model: Model, sources: Iterable[str | bytes]) -> Model:
    """A texture becomes the pattern in these XML texts that gives its very bytes, or else its mean colour."""
    assert model.visuals is not None
    elements = [x for text in sources for x in ElementTree.fromstring(text).iter("texture") if x.get("builtin")]
    patterns = list(map(_pattern, elements))
    textures = tuple(_as_pattern(texture, patterns) for texture in model.visuals.textures)
    return model._replace(visuals=dataclasses.replace(without_meshes(model.visuals), textures=textures))


def _pattern(element: ElementTree.Element) -> Pattern:
    given = element.attrib
    colors = {name: tuple(map(float, given[name].split())) for name in ("rgb1", "rgb2", "markrgb") if name in given}
    plain = Pattern(given["builtin"], int(given["width"]), int(given["height"]), mark=given.get("mark", "none"))
    return plain._replace(**colors)._replace(random=float(given.get("random", plain.random)))  # type: ignore[arg-type]


def _as_pattern(texture: Texture, patterns: Iterable[Pattern]) -> Texture:
    assert texture.pixels is not None
    for pattern in patterns:
        if (
            pattern.width == texture.pixels.shape[1]
            and Array.of(generated(pattern, texture.kind != "2d")) == texture.pixels
        ):
            return texture._replace(pixels=None, pattern=pattern)
    mean = tuple((texture.pixels.numpy().mean(axis=(0, 1)) / 255).round(3).tolist())
    return texture._replace(pixels=None, pattern=Pattern("flat", 2, 2, mean, mean))
