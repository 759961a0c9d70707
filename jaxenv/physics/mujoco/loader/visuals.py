"""Reading what `mjv_updateScene` draws with its default options. No model is refused for any of it."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from jaxenv.physics.mujoco.loader.flags import is_disabled
from jaxenv.physics.mujoco.loader.source import kind_of, numbers
from jaxenv.physics.mujoco.model import Numbers
from jaxenv.physics.mujoco.model.visuals import (
    SIMPLE_KINDS,
    VISIBLE_GROUPS,
    Array,
    Camera,
    Cord,
    Light,
    Material,
    Mount,
    Settings,
    Shape,
    Texture,
    Triangles,
    Visuals,
)


def read_visuals(m: Any) -> Visuals:
    geoms = _with_shapes_for_skins(m, [_shape(m, "geom", i) for i in range(m.ngeom)])
    sites = [_shape(m, "site", i) for i in range(m.nsite)]
    tendons = tuple(_cord(m, i) for i in range(m.ntendon))
    meshes = sorted({x.data for x in geoms + sites if x.data is not None and x.kind == "mesh"})
    parts: list[Shape | Cord] = [*geoms, *sites, *tendons]
    in_use = [x.material for x in parts if x.is_shown and x.material is not None]
    skybox = np.flatnonzero(m.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)[:1].tolist()
    textures = sorted({*skybox, *(_texture_of(m, i) for i in in_use)} - {-1})

    def renumbered(shapes: list[Shape]) -> tuple[Shape, ...]:
        return tuple(x._replace(data=meshes.index(x.data)) if x.kind == "mesh" and x.data else x for x in shapes)

    return Visuals(
        settings=_settings(m),
        geoms=renumbered(geoms),
        sites=renumbered(sites),
        tendons=tendons,
        cameras=tuple(_camera(m, i) for i in range(m.ncam)),
        lights=tuple(_light(m, i) for i in range(m.nlight)),
        materials=tuple(_material(m, i, {old: new for new, old in enumerate(textures)}) for i in range(m.nmat)),
        textures=tuple(_texture(m, i) for i in textures),
        meshes=tuple(_triangles(m, i) for i in meshes),
    )


def _short(value: Any) -> Any:
    """Numbers in float32, with only the digits that it has."""
    return tuple(map(_short, value)) if np.ndim(value) else float(f"{value:.7g}")


def _or_none(number: Any) -> int | None:
    return None if number < 0 else int(number)


def _settings(m: Any) -> Settings:
    vis, head = m.vis, m.vis.headlight
    return Settings(
        extent=float(m.stat.extent),
        center=numbers(m.stat.center),
        **{name: _short(getattr(vis.global_, name)) for name in ("azimuth", "elevation", "fovy")},
        **{name: _short(getattr(vis.map, name)) for name in ("znear", "zfar", "haze", "shadowclip", "shadowscale")},
        is_orthographic=bool(vis.global_.orthographic),
        headlight=_short([head.ambient, head.diffuse, head.specular]) if head.active else (),
        haze_rgb=_short(vis.rgba.haze[:3]),
        limit_rgb=_short(vis.rgba.constraint[:3]),
        numslices=int(vis.quality.numslices),
        multisample=vis.quality.offsamples > 0,
    )


def _shape(m: Any, of: str, i: int) -> Shape:
    def own(name: str, otherwise: Any = None) -> Any:
        """Earlier versions of MuJoCo lack some arrays."""
        return getattr(m, f"{of}_{name}")[i] if otherwise is None or hasattr(m, f"{of}_{name}") else otherwise

    kind, is_shown = kind_of(mujoco.mjtGeom, own("type")), bool(own("group") < VISIBLE_GROUPS)
    return Shape(
        name=getattr(m, of)(i).name,
        kind="mesh" if kind == "sdf" else kind,
        body=int(own("bodyid")),
        size=numbers(own("size")),
        pos=numbers(own("pos")),
        quat=numbers(own("quat")),
        rgba=_short(own("rgba")),
        material=_or_none(own("matid")),
        is_shown=is_shown,
        data=_or_none(own("dataid", -1)) if kind == "hfield" or (is_shown and kind in ("mesh", "sdf")) else None,
        casts_shadow=bool(own("castshadow", True)),
    )


def _with_shapes_for_skins(m: Any, geoms: list[Shape]) -> list[Shape]:
    """A skin is not drawn. The hidden simple geoms of the robot that wears it are, in its mean colour."""
    for skin in np.flatnonzero(m.skin_group < VISIBLE_GROUPS).tolist():
        roots = m.body_rootid[m.skin_bonebodyid[m.skin_boneadr[skin] :][: m.skin_bonenum[skin]]]
        look: dict[str, Any] = {"is_shown": True, "rgba": _color_of_skin(m, skin), "material": None}
        geoms = [
            x._replace(**look) if not x.is_shown and x.kind in SIMPLE_KINDS and m.body_rootid[x.body] in roots else x
            for x in geoms
        ]
    return geoms


def _color_of_skin(m: Any, skin: int) -> Numbers:
    material = m.skin_matid[skin]
    color = np.array(m.skin_rgba[skin] if material < 0 else m.mat_rgba[material], float)
    if material >= 0 and (texture := _texture_of(m, material)) >= 0 and m.skin_texcoordadr[skin] >= 0:
        faces = m.skin_face[m.skin_faceadr[skin] :][: m.skin_facenum[skin]]
        a, b, c = np.moveaxis(m.skin_vert[m.skin_vertadr[skin] + faces], 1, 0)
        pixels, places = _pixels(m, texture), m.skin_texcoord[m.skin_texcoordadr[skin] + faces[:, 0]]
        rows, columns = (places[:, ::-1] % 1 * np.subtract(pixels.shape[:2], 1)[None]).astype(int).T
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) + 1e-30
        color[:3] *= np.average(pixels[rows, columns], axis=0, weights=areas) / 255
    return numbers(color.round(3))


def _cord(m: Any, i: int) -> Cord:
    is_spatial = m.wrap_type[m.tendon_adr[i]] != mujoco.mjtWrap.mjWRAP_JOINT
    is_shown = bool(is_spatial and m.tendon_group[i] < VISIBLE_GROUPS)
    look = _short(m.tendon_rgba[i]), _or_none(m.tendon_matid[i])
    return Cord(float(m.tendon_width[i]), *look, is_shown, _hanging_length(m, i) if is_shown else 0.0)


def _hanging_length(m: Any, i: int) -> float:
    """As `mjv_isCatenary` decides it: a free string between two sites, whose spring or limit only pulls."""
    is_driven = np.any((m.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON) & (m.actuator_trnid[:, 0] == i))
    has_gravity = m.opt.gravity.any() and not is_disabled(m, "gravity")
    if is_driven or not has_gravity or m.tendon_num[i] != 2 or m.tendon_damping[i] or m.tendon_frictionloss[i]:
        return 0.0
    shortest, longest = m.tendon_lengthspring[i] if m.tendon_stiffness[i] else m.tendon_range[i] * m.tendon_limited[i]
    return float(longest) if shortest == 0 else 0.0


def _mount(m: Any, of: str, i: int) -> Mount:
    body, mode, target = (getattr(m, f"{of}_{name}")[i] for name in ("bodyid", "mode", "targetbodyid"))
    return Mount(int(body), kind_of(mujoco.mjtCamLight, mode), _or_none(target))


def _camera(m: Any, i: int) -> Camera:
    is_orthographic = bool((m.cam_projection if hasattr(m, "cam_projection") else m.cam_orthographic)[i])
    pose, edges = (numbers(m.cam_pos[i]), numbers(m.cam_quat[i])), None
    if m.cam_sensorsize[i, 1] and not is_orthographic:
        (x, y), (focal_x, focal_y, shift_x, shift_y) = m.cam_sensorsize[i] / 2, m.cam_intrinsic[i]
        across, upward = np.array([shift_x - x, shift_x + x]) / focal_x, np.array([-y - shift_y, y - shift_y]) / focal_y
        edges = _short([*across, *upward])
    return Camera(m.camera(i).name, _mount(m, "cam", i), *pose, float(m.cam_fovy[i]), is_orthographic, edges)


def _light(m: Any, i: int) -> Light:
    if hasattr(m, "light_type"):
        kind = kind_of(mujoco.mjtLightType, m.light_type[i])
    else:
        kind = "directional" if m.light_directional[i] else "spot"
    names = "ambient", "diffuse", "specular", "cutoff", "exponent", "attenuation"
    return Light(
        name=m.light(i).name,
        kind=kind if m.light_active[i] else "off",
        mount=_mount(m, "light", i),
        pos=numbers(m.light_pos[i]),
        dir=numbers(m.light_dir[i]),
        casts_shadow=bool(m.light_castshadow[i]),
        **{name: _short(getattr(m, f"light_{name}")[i]) for name in names},
    )


def _texture_of(m: Any, material: int) -> int:
    return int(m.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB])


def _material(m: Any, i: int, textures: Mapping[int, int]) -> Material:
    names = "rgba", "emission", "specular", "shininess", "reflectance", "texrepeat"
    values = {name: _short(getattr(m, f"mat_{name}")[i]) for name in names}
    return Material(**values, texture=textures.get(_texture_of(m, i)), texuniform=bool(m.mat_texuniform[i]))


def _pixels(m: Any, i: int) -> np.ndarray:
    shape = m.tex_height[i], m.tex_width[i], m.tex_nchannel[i]
    pixels: np.ndarray = m.tex_data[m.tex_adr[i] :][: np.prod(shape)].reshape(shape)
    return pixels[..., :3] if shape[2] >= 3 else pixels[..., [0, 0, 0]]


def _texture(m: Any, i: int) -> Texture:
    is_srgb = hasattr(m, "tex_colorspace") and kind_of(mujoco.mjtColorSpace, m.tex_colorspace[i]) == "srgb"
    return Texture(kind_of(mujoco.mjtTexture, m.tex_type[i]), Array.of(_pixels(m, i)), is_srgb=is_srgb)


def _triangles(m: Any, i: int) -> Triangles:
    def rows(name: str, counted_as: str) -> Array:
        start, count = (getattr(m, f"mesh_{counted_as}{suffix}")[i] for suffix in ("adr", "num"))
        return Array.of(getattr(m, f"mesh_{name}")[start : start + count])

    mapped = (rows("texcoord", "texcoord"), rows("facetexcoord", "face")) if m.mesh_texcoordadr[i] >= 0 else ()
    shape = rows("vert", "vert"), rows("face", "face"), rows("normal", "normal"), rows("facenormal", "face")
    return Triangles(*shape, *mapped)
