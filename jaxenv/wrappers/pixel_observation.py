"""Pictures as observations."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_image_size
from jaxenv.core.spaces import Box, Dict, Space
from jaxenv.core.struct import field
from jaxenv.core.suggest import suggestion
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import Camera, Style
from jaxenv.core.vector import VectorEnv
from jaxenv.render.canvas import in_grey
from jaxenv.runtime.varying import varying_together
from jaxenv.runtime.xla import any_in_batch
from jaxenv.wrappers import layers
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state, whole_worlds
from jaxenv.wrappers.delays import ObservationDelay
from jaxenv.wrappers.observation_noise import ObservationNoise

_KEYS = {"rgb": "pixels", "depth": "depth", "segmentation": "segmentation"}
_BOUNDS = {"rgb": (0, 255), "depth": (0, np.inf), "segmentation": (-1, np.iinfo(np.int32).max)}


class PixelObservation(Wrapper):
    """Observe the env's picture, as uint8 of shape [height, width, 3], or [height, width] in grey.

    With a list of cameras or of kinds, or with `state_key`, the observation is a flat dict. Its pictures are under
    "pixels", "depth" and "segmentation", and with a list of cameras under names such as "pixels/side" and "depth/0".
    With several agents, each gets the same pictures.

    >>> envs = jaxenv.wrappers.PixelObservation(jaxenv.make_vec("CartPole-v1", 8), (32, 48), state_key="state")
    >>> jax.tree.map(jnp.shape, envs.reset(key)[1])
    {'pixels': (8, 32, 48, 3), 'state': (8, 4)}

    Args:
        envs: The envs to wrap.
        size: The (height, width) to draw at. Left out, it is the env's own.
        grayscale: Whether to drop the colour.
        camera: The name or the number of a MuJoCo task's camera, or a list of them. Left out, it is the task's own.
        kind: "rgb", "depth" or "segmentation", or a list of them. The last two need a MuJoCo task. A depth is float32
            of shape [height, width], and a segmentation is int32 of shape [height, width, 2].
        state_key: If given, the env's own observation is kept under this name, beside the pictures.
    """

    size: tuple[int, int] | None = field(default=None, static=True)
    grayscale: bool = field(default=False, kw_only=True)
    camera: Camera | Sequence[Camera] = field(default=None, static=True, kw_only=True)
    kind: str | Sequence[str] = field(default="rgb", static=True, kw_only=True)
    state_key: str | None = field(default=None, static=True, kw_only=True)

    uses_keys = False

    def __check_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", checked_image_size("size", self.size))
        object.__setattr__(self, "camera", _one_or_several("camera", self.camera, checked_camera))
        object.__setattr__(self, "kind", _one_or_several("kind", self.kind, _checked_kind))
        if self.grayscale and "rgb" not in _as_tuple(self.kind):
            raise ValueError(f"grayscale is for the kind 'rgb', but kind is {self.kind!r}. Leave grayscale out.")
        if not isinstance(self.state_key, str | None):
            raise TypeError(f"state_key must be a name, such as 'state', but got {self.state_key!r}.")
        if self.state_key is not None and self.state_key in self._styles:
            raise ValueError(f"state_key={self.state_key!r} is the name of a picture. Choose another, such as 'state'.")
        if self.state_key is None:
            _check_no_sensor_is_hidden(self.envs)
        # The last picture of an episode shows a state that auto-reset would throw away.
        object.__setattr__(self, "envs", layers.keeping_final_states(self.envs))
        self.observation_space  # noqa: B018 (an env that cannot be drawn fails now, not at the first reset)

    @property
    def observation_space(self) -> Space:
        frames = jax.eval_shape(lambda: self._draw(self.envs.reset(jax.random.key(0))[0]))
        boxes = jax.tree.map(lambda x, style: Box(*_BOUNDS[style.kind], x.shape[1:], x.dtype), frames, self._styles)
        joined = self._joined(boxes, self.envs.observation_space)
        return Dict(joined) if isinstance(joined, dict) else joined

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        frames = varying_together(self._draw(state.inner), state.inner)
        return state._replace(own=frames), self._joined(frames, obs)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        frames = self._draw(state.inner)
        final_obs = self._joined(self._redraw(state.inner, ts.done, frames, final=True), ts.final_obs)
        return state._replace(own=frames), ts.replace(obs=self._joined(frames, ts.obs), final_obs=final_obs)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset_where(state, mask, key)
        frames = self._redraw(state.inner, whole_worlds(self, jnp.asarray(mask)), state.own, final=False)
        return state._replace(own=frames), self._joined(frames, obs)

    def observe(self, state: WrapperState) -> PyTree:
        frames = checked_state(self, state).own
        return frames if self.state_key is None else self._joined(frames, super().observe(state))

    def _joined(self, frames: PyTree, obs: PyTree) -> PyTree:
        return frames if self.state_key is None else {**frames, self.state_key: obs}

    @jax.jit(static_argnames="final")
    def _redraw(self, inner: PyTree, mask: jax.Array, frames: PyTree, final: bool) -> PyTree:
        """Replace the frames in the mask. Costs nothing if there are none."""

        def redrawn(old: jax.Array, style: Style) -> jax.Array:
            return layers.redrawn(self.envs, inner, style, final, mask, old)

        return jax.lax.cond(any_in_batch(mask), lambda: jax.tree.map(redrawn, frames, self._styles), lambda: frames)

    @jax.jit
    def _draw(self, inner: PyTree) -> PyTree:
        return jax.tree.map(lambda style: layers.frames(self.envs, inner, style), self._styles)

    @property
    def _styles(self) -> Any:
        """How each picture is drawn, in the form of the pictures: one alone, or a dict."""
        styles, names_cameras = {}, isinstance(self.camera, tuple)
        for camera, kind in itertools.product(_as_tuple(self.camera), _as_tuple(self.kind)):
            finish = _Finish(self.grayscale and kind == "rgb", self.num_agents)
            styles[f"{_KEYS[kind]}/{camera}" if names_cameras else _KEYS[kind]] = Style(self.size, finish, camera, kind)
        is_dict = names_cameras or isinstance(self.kind, tuple) or self.state_key is not None
        return styles if is_dict else styles.popitem()[1]


@dataclasses.dataclass(frozen=True)
class _Finish:
    grayscale: bool
    num_agents: int | None

    def __call__(self, draw: Callable[[], jax.Array]) -> jax.Array:
        frame = in_grey(draw) if self.grayscale else draw()
        return frame if self.num_agents is None else jnp.repeat(frame[None], self.num_agents, axis=0)


def _one_or_several(name: str, value: Any, checked: Callable[[Any], Any]) -> Any:
    if not isinstance(value, list | tuple):
        return checked(value)
    values = tuple(map(checked, value))
    if not values or None in values or len(set(map(str, values))) < len(values):
        raise ValueError(f"A list for {name} must name at least one, and each only once, but is {value!r}.")
    return values


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def checked_camera(camera: Any) -> Camera:
    if isinstance(camera, bool) or not isinstance(camera, str | int | np.integer | None):
        raise TypeError(f"A camera is a name or a number, such as 'side' or 0, but got {camera!r}.")
    return int(camera) if isinstance(camera, np.integer) else camera


def _checked_kind(kind: Any) -> str:
    if not isinstance(kind, str) or kind not in _KEYS:
        raise ValueError(f"There is no kind of picture {kind!r}. {suggestion(str(kind), _KEYS)}")
    return kind


def _check_no_sensor_is_hidden(envs: VectorEnv) -> None:
    for each in layers.wrappers_of(envs):
        if isinstance(each, ObservationDelay | ObservationNoise):
            raise ValueError(
                f"PixelObservation draws the env as it is, so the {type(each).__name__} inside it would do nothing. "
                "Put that wrapper outside."
            )
