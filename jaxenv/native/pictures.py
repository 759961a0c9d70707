"""Drawing one device's instances."""

import jax
import jax.numpy as jnp

from jaxenv.core.struct import with_fields
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import Style, resized
from jaxenv.native.instance import Instance
from jaxenv.runtime.varying import varying_together
from jaxenv.runtime.xla import any_in_batch

_NUM_GROUPS = 16  # Few episodes end in one step, so that is how much of a batch is redrawn at a time.


def draw_all(style: Style, template: Instance, batch: PyTree) -> jax.Array:
    """Draw every instance. The batch has each instance's parameters and episode."""
    frames: jax.Array = jax.vmap(lambda own: _draw(style, template, *own))(batch)
    return frames


def draw_some(style: Style, template: Instance, parts: tuple[PyTree, jax.Array, jax.Array]) -> jax.Array:
    """Take a batch, a mask and frames, and return the frames with those in the mask drawn anew."""
    batch, mask, frames = parts
    group_size = -(-len(mask) // _NUM_GROUPS)
    (wanted,) = jnp.nonzero(mask, size=group_size * _NUM_GROUPS, fill_value=len(mask))

    def draw_group(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        drawn, frames = carry
        numbers = jax.lax.dynamic_slice_in_dim(wanted, drawn, group_size)
        group = jax.tree.map(lambda x: x.at[numbers].get(mode="clip"), batch)
        return drawn + group_size, frames.at[numbers].set(draw_all(style, template, group), mode="drop")

    start = jnp.int32(0), varying_together(frames, batch, mask)
    frames = jax.lax.while_loop(lambda carry: any_in_batch(carry[0] < mask.sum()), draw_group, start)[1]
    return frames


@jax.jit(static_argnums=0)  # It is then traced once, for batches of any size.
def _draw(style: Style, template: Instance, parameters: PyTree, episode: PyTree) -> jax.Array:
    env, state = template.with_parameters(parameters).unpack(episode)
    if style.needs_a_camera:
        if not hasattr(env, "render_camera"):
            raise style.refusal(type(env).__name__)
        return style.finish(lambda: env.render_camera(state, style.camera, size=style.size, kind=style.kind))
    if style.size is not None and "render_size" in env.__dataclass_fields__:  # Far cheaper than shrinking a frame.
        return style.finish(lambda: with_fields(env, {"render_size": style.size}).render(state))
    return style.finish(lambda: resized(env.render(state), style.size))
