"""What lies under all wrappers: native envs or bridged ones.

The private methods are what the library needs of both beyond the contract. Wrappers know nothing of them: the two
functions here and those in `wrappers/layers.py` reach them through any stack.
"""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ParamSpec, Self, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import VectorEnv

P = ParamSpec("P")
T = TypeVar("T")


Camera: TypeAlias = str | int | None


@dataclasses.dataclass(frozen=True)
class Style:
    size: tuple[int, int] | None  # The height and width, unless they are the env's own.
    finish: Callable[[Callable[[], jax.Array]], jax.Array]  # From a function that draws a frame, to the observation.
    camera: Camera = None
    kind: str = "rgb"

    @property
    def needs_a_camera(self) -> bool:
        return self.camera is not None or self.kind != "rgb"

    def refusal(self, name: str) -> ValueError:
        """For an env that has only its `render`."""
        option = f"kind={self.kind!r}" if self.camera is None else f"camera={self.camera!r}"
        return ValueError(
            f"{option} needs a native env with cameras, such as a MuJoCo task, and {name} only has the one picture "
            "that its render gives. Leave camera and kind out."
        )


class UnwrappedEnvs(VectorEnv):
    @property
    def unwrapped(self) -> Self:
        return self

    def _raising_host_errors(self, program: Callable[P, T]) -> Callable[P, T]:
        return program

    @abc.abstractmethod
    def _action_meanings(self) -> Sequence[str]:
        """An Atari game's names for its actions. Another env has none."""

    @abc.abstractmethod
    def _keeping_final_states(self) -> "UnwrappedEnvs":
        """The same envs, whose state also remembers where each instance's last step led before any reset."""

    @abc.abstractmethod
    def _render_final(self, state: PyTree, i: ArrayLike) -> jax.Array:
        """Draw instance `i` as its last step left it."""

    @abc.abstractmethod
    def _frames(self, state: PyTree, style: Style, final: bool) -> jax.Array:
        """Draw every instance as it is, or as its last step left it if `final`."""

    def _redrawn(self, state: PyTree, style: Style, final: bool, mask: jax.Array, frames: jax.Array) -> jax.Array:
        """The frames, with those in the mask drawn anew."""
        redrawn: jax.Array = select(mask, self._frames(state, style, final), frames)
        return redrawn


def raising_host_errors(envs: VectorEnv, program: Callable[P, T]) -> Callable[P, T]:
    """Wrap a program that steps these envs, so that it raises a bridged env's own error in place of XLA's."""
    return unwrapped(envs)._raising_host_errors(program)


def unwrapped(envs: VectorEnv) -> UnwrappedEnvs:
    assert isinstance(envs.unwrapped, UnwrappedEnvs)
    return envs.unwrapped


def resized(frame: jax.Array, size: tuple[int, int] | None) -> jax.Array:
    if size is None:
        return frame
    return jnp.round(jax.image.resize(frame.astype(jnp.float32), (*size, 3), "linear")).astype(jnp.uint8)
