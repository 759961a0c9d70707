"""The pictures in a run folder."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxenv.bridges.bridged import BridgedVectorEnv, bridge_under
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.checking.tracing import check_render
from jaxenv.core.env import can_render
from jaxenv.core.timestep import is_game_over
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.policy import Actor
from jaxenv.render.plots import save_learning_curves
from jaxenv.render.video import save_gif
from jaxenv.training.runs.curves import curves_of_a_run
from jaxenv.training.runs.run import Run, envs_for
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.wrappers.layers import keeping_final_states, render_final

_FEWEST_SECONDS = 5  # Short episodes are shown one after another.
_NO_RENDER = "For one, give the Gym env a render method that returns an RGB array."
GIF_FRAMES = 300


def save_pictures(folder: RunFolder, run: Run, most_frames: int) -> None:
    needs_other_processes = run._spec.env_id is None and jax.process_count() > 1  # They would have to step them too.
    with ThreadPoolExecutor(1) as beside:  # The film mostly waits for compilers.
        plot = beside.submit(save_learning_curves, folder.learning_curve, curves_of_a_run(run._spec, run.metrics))
        if most_frames and not needs_other_processes:
            _film(folder, run, most_frames)
        plot.result()


def _film(folder: RunFolder, run: Run, most_frames: int) -> None:
    with envs_for(run, 0, num_envs=1) as envs:
        if bridge := bridge_under(envs):
            _film_bridged(folder, envs, bridge, run, most_frames)
        elif fps := _frame_rate(envs):
            envs, fps = keeping_final_states(envs), fps / run._spec.action_repeat
            draw = jax.jit(lambda state: render_final(envs, state, 0))
            save_gif(folder.animation, _play(envs, run.policy, draw, _FEWEST_SECONDS * fps, most_frames), fps)


def check_drawing(envs: VectorEnv) -> None:
    if not bridge_under(envs):
        _frame_rate(envs)


def _film_bridged(folder: RunFolder, envs: VectorEnv, bridge: BridgedVectorEnv, run: Run, most_frames: int) -> None:
    """Many Gym envs need a display or another package to draw, and a finished run must not fail for that."""
    try:
        # The user's own envs are drawn only if they were made for it, since a crash in a worker would close them.
        if run._spec.bridged or bridge.get_attr("render_mode", 0) == ["rgb_array"]:
            fps = bridge.metadata.render_fps
            envs = keeping_final_states(envs) if envs.num_envs == 1 else envs  # It draws all, at each step.
            draw = functools.partial(render_final, envs, i=0)
            save_gif(folder.animation, _play(envs, run.policy, draw, _FEWEST_SECONDS * fps, most_frames), fps)
    except BridgeError as error:
        reason = _NO_RENDER if isinstance(error, NotImplementedError) else str(error).partition("\n")[0]
        logging.getLogger("jaxenv").warning("There is no GIF of this run. %s", reason)


def _frame_rate(envs: VectorEnv) -> float | None:
    """A native env's frames a second, or None if it has no `render`. A faulty one raises."""
    env, _ = jax.eval_shape(lambda: envs.instance(envs.reset(jax.random.key(0))[0], 0))
    check_render(env)
    return envs.metadata.render_fps if can_render(env) else None  # `env` has only the shapes of its parameters.


def _play(
    envs: VectorEnv, policy: Any, draw: Callable[[PyTree], jax.Array], fewest_frames: float, most_frames: int
) -> Iterator[jax.Array]:
    """Frames of the first instance's episodes, from their first state to their last."""
    actor, count = Actor(policy, policy.initial_carry(envs.num_envs)), 0

    @functools.partial(raising_host_errors, envs)
    @jax.jit
    def advance(state: PyTree, carry: PyTree) -> tuple[PyTree, PyTree, jax.Array]:
        carry, actions, _ = actor.act(jax.random.key(0), carry, envs.observe(state))
        state, ts = envs.step(state, actions)
        return state, carry, is_game_over(ts)[0]

    for episode in itertools.count():
        (state, _), carry = envs.reset(jax.random.key(episode)), actor.initial_carry
        yield draw(state)
        done = False
        while not done and count < most_frames:
            state, carry, done = advance(state, carry)
            count += 1
            yield draw(state)
        if count >= min(fewest_frames, most_frames):
            return
