"""MuJoCo's own renderer on OSMesa, and the scene that it is given in the ray tracer's terms."""

import os

os.environ["MUJOCO_GL"] = "osmesa"

import mujoco
import numpy as np
from mujoco.osmesa import GLContext

from jaxenv.render import raytrace

_KINDS = {int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")): kind for kind in raytrace.KINDS}


class RealRenderer:
    def __init__(self, model, size, scale=1):
        """It can also draw `scale` times as large."""
        self.model, self.size, self.scene = model, size, mujoco.MjvScene(model, 2000)
        model.vis.global_.offheight, model.vis.global_.offwidth = (scale * side for side in size)
        self._gl = GLContext(1, 1)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._textures = [_texture(model, i) for i in range(model.ntex)]
        self._meshes = [_mesh(model, i) for i in range(model.nmesh)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._context.free()
        self._gl.free()

    def update(self, data, camera_id):
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, camera)
        if camera_id >= 0:
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera_id
        mujoco.mjv_updateScene(
            self.model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene
        )

    def draw(self, scale=1):
        """Drawn so many times as large, and shrunk."""
        (height, width), rgb = self.size, self._read(scale)[0]
        return rgb.reshape(height, scale, width, scale, 3).mean(axis=(1, 3))

    def look(self):
        """The depth, and the number of the shape."""
        flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
        self.scene.flags[flags] = True
        rgb, depth = self._read(1)
        self.scene.flags[flags] = False
        near, far = self.scene.camera[0].frustum_near, self.scene.camera[0].frustum_far
        is_flat = self.scene.camera[0].orthographic
        depth = far + (near - far) * depth if is_flat else 1 / (1 / far + (1 / near - 1 / far) * depth)
        return depth, rgb @ np.array([1, 1 << 8, 1 << 16]) - 1

    def _read(self, scale):
        height, width = (scale * side for side in self.size)
        rgb, depth = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.float32)
        self._gl.make_current()
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_render(viewport := mujoco.MjrRect(0, 0, width, height), self.scene, self._context)
        mujoco.mjr_readPixels(rgb, depth, viewport, self._context)
        return rgb[::-1], depth[::-1].astype(float)

    def inputs(self):
        """The arguments of `draw` and `look`."""
        model, geoms, lights = self.model, self.scene.geoms[: self.scene.ngeom], self.scene.lights[: self.scene.nlight]
        camera = mujoco.mjv_averageCamera(*self.scene.camera)
        skyboxes = (x for x, kind in zip(self._textures, model.tex_type, strict=True) if kind == 2)
        scene = raytrace.Scene(
            tuple(map(self._shape, geoms)),
            tuple(map(_light, lights)),
            next(skyboxes, None),
            camera.frustum_near,
            camera.frustum_far,
            model.vis.map.haze,
            _numbers(model.vis.rgba.haze[:3]),
            model.vis.map.shadowclip * model.stat.extent,
            model.vis.map.shadowscale,
            model.vis.quality.offsamples > 0,
        )
        frame = raytrace.Frame(
            np.reshape([x.pos for x in geoms], (-1, 3)),
            np.reshape([x.mat for x in geoms], (-1, 3, 3)),
            np.reshape([x.pos for x in lights], (-1, 3)),
            np.reshape([x.dir for x in lights], (-1, 3)),
            heights=tuple(model.hfield(i).data.ravel() for i in range(model.nhfield)),
        )
        top = camera.frustum_top / (1 if camera.orthographic else camera.frustum_near)
        right = top * self.size[1] / self.size[0]
        mat = np.stack([np.cross(camera.forward, camera.up), camera.up, -camera.forward], axis=1)
        lens = raytrace.Lens(self.size, -right, right, -top, top, bool(camera.orthographic))
        return scene, frame, lens, raytrace.View(camera.pos.copy(), mat)

    def _shape(self, geom):
        kind, size, data = _KINDS.get(geom.type), geom.size, None
        if kind is None:  # A skin.
            return raytrace.Shape("sphere", (1, 0, 0), (0, 0, 0, 0))
        material = raytrace.Material(geom.emission, geom.specular, geom.shininess, geom.reflectance)
        if geom.matid >= 0 and (texture := (own := self.model.mat(geom.matid)).texid[1]) >= 0:
            material = material._replace(
                texture=self._textures[texture], texrepeat=_numbers(own.texrepeat), texuniform=bool(own.texuniform[0])
            )
        if kind in ("capsule", "cylinder"):
            size = size[0], size[2], 0
        elif kind == "mesh":
            data = self._meshes[geom.dataid // 2]
        elif kind == "hfield":
            field = self.model.hfield(geom.dataid)
            data = raytrace.Heightfield(field.data.shape, _numbers(field.size), geom.dataid)
        casts_shadow = geom.category != mujoco.mjtCatBit.mjCAT_DECOR
        return raytrace.Shape(kind, _numbers(size), _numbers(geom.rgba), material, data, casts_shadow)


def _numbers(values):
    return tuple(map(float, values))


def _light(light):
    kind = "headlight" if light.headlight else "directional" if light.type == 1 else "spot"
    colors = map(_numbers, (light.ambient, light.diffuse, light.specular))
    return raytrace.Light(
        kind, *colors, bool(light.castshadow), light.cutoff, light.exponent, _numbers(light.attenuation)
    )


def _texture(model, i):
    width, start, channels = model.tex_width[i], model.tex_adr[i], model.tex_nchannel[i]
    pixels = model.tex_data[start : start + width * model.tex_height[i] * channels].reshape(-1, width, channels)[
        ..., :3
    ]
    if model.tex_type[i] == mujoco.mjtTexture.mjTEXTURE_2D:
        return raytrace.Texture(pixels.copy(), bool(model.tex_colorspace[i] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB))
    return raytrace.Texture(pixels.reshape(-1, width, width, 3).copy())


def _mesh(model, i):
    faces = slice(model.mesh_faceadr[i], model.mesh_faceadr[i] + model.mesh_facenum[i])
    vertices = model.mesh_vert[model.mesh_vertadr[i] :][: model.mesh_vertnum[i]]
    normals = model.mesh_normal[model.mesh_facenormal[faces] + model.mesh_normaladr[i]]
    start = model.mesh_texcoordadr[i]
    texcoords = None if start < 0 else model.mesh_texcoord[model.mesh_facetexcoord[faces] + start]
    return raytrace.Mesh(vertices.copy(), model.mesh_face[faces].copy(), normals, texcoords)
