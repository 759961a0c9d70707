"""A fork has none of JAX's threads, and would wait for them for ever. `import jaxenv` loads this, without JAX."""

import os
import sys

_jax_was_running = False


def refuse_in_a_fork() -> None:
    if _jax_was_running:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start processes with 'spawn', as "
            "in gymnasium.make_vec(..., vector_kwargs={'context': 'spawn'}). Or leave out vectorization_mode='async': "
            "jaxenv's own vector env needs no processes, and is much faster."
        )


def _note_the_fork() -> None:
    global _jax_was_running
    # JAX's own function for this takes a lock, which a thread of the parent may have held.
    _jax_was_running = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def watch_for_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_the_fork)
