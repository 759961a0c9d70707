"""Envs and results that the tests of several exports share."""

import jax.numpy as jnp
import numpy as np

import jaxenv
from jaxenv import spaces, wrappers
from tests.helpers import Counter

# By the goal, with a time limit of 3: the episode's length, and its last step's two flags.
ENDINGS = {2.0: (2, True, False), 3.0: (3, True, True), 9.0: (3, False, True)}
# Under `filmed`, the counts in the stack of frames after each step, before any reset and after it.
FILMED_FINAL = [[0, 2], [2, 4], [4, 5], [0, 2]]
FILMED_OBS = [[0, 2], [2, 4], [0, 0], [0, 2]]
FILMED_REWARDS = [2, 2, 1, 2]


class Steered(Counter):
    """A Counter with a continuous action, and a picture whose every pixel is the count."""

    action_space = spaces.Box(-2, 4, (1,))

    def step(self, key, state, action):
        state, ts = super().step(key, state, action)
        return state, ts.replace(info={**ts.info, "action": action[0]})

    def render(self, state):
        return jnp.full((8, 9, 3), state[0], jnp.uint8)


class Guessing(jaxenv.Env):
    """Its critic is shown other numbers than its actor."""

    max_episode_steps = 4
    observation_space = spaces.Dict.ordered(
        {"z": spaces.Box(0, 9, (2,)), "privileged_state": spaces.Box(0, 9, (3,)), "a": spaces.Discrete(2)}
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, key):
        return (), {"z": jnp.array([2.0, 3.0]), "privileged_state": jnp.full(3, 7.0), "a": 1}

    def step(self, key, state, action):
        return state, jaxenv.TimeStep(obs=self.reset(key)[1], reward=-jnp.square(action).sum(), terminated=False)


def filmed(num_envs=1):
    """Action repeat, pixels and a frame stack. An episode's third step ends on its first repeat."""
    envs = jaxenv.vectorize(Steered(), num_envs, max_episode_steps=5)
    return wrappers.FrameStack(wrappers.PixelObservation(wrappers.ActionRepeat(envs, 2)), 2)


def flat_and_filmed():
    return wrappers.FlattenObservation(filmed())


def counts_in(flat):
    """The count in each of the two frames."""
    return np.asarray(flat)[..., [0, -1]]
