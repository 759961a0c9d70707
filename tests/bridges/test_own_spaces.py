"""A Gym env gets members of its own spaces, and a Gym consumer gets those spaces."""

import functools

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import FlattenObservation
from pettingzoo import ParallelEnv

import jaxenv
from jaxenv import wrappers
from jaxenv.core.spaces.containers import as_tree
from tests.bridges.gym_envs import Counter, Echo
from tests.helpers import equal, idle, key, play

PARTS = {  # In no sorted order. float32 rounds each bound of "tenths" outwards, and that of "vast" to infinity.
    "tenths": spaces.Box(-0.1, 0.1, (2,), np.float64),
    "vast": spaces.Box(-1e300, 1e300, (1,), np.float64),
    "half": spaces.Box(np.float16(-0.1), np.float16(0.3), (1,), np.float16),
    "long": spaces.Box(-(2**31) - 1, 2**31, (1,), np.int64),  # Just beyond int32, so that samples fit.
    "choice": spaces.Discrete(3, start=-1, dtype=np.int32),
    "inner": spaces.Tuple([spaces.Dict([("z", spaces.Discrete(200, dtype=np.uint8)), ("a", spaces.MultiBinary(2))])]),
}
AGENTS_SPACE = spaces.Dict(list(PARTS.items()))
SPACE = spaces.Dict([*PARTS.items(), ("dials", spaces.MultiDiscrete([2, 3], np.int16))])


def observable(value):
    """The value, with a "vast" part that float32 can hold."""
    return {**value, "vast": np.zeros(1)} if isinstance(value, dict) and "vast" in value else value


def echo(space):
    return gymnasium.wrappers.TransformObservation(Echo(space), observable, None)


class Agents(ParallelEnv):
    """Each agent observes its action. A reset's options replace the space."""

    metadata, possible_agents = {"name": "agents"}, (0, 1)

    def __init__(self, space):
        self.space = space

    def observation_space(self, agent):
        return self.space

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.space = [0, 1], options["space"] if options else self.space
        return {agent: observable(self.space.sample()) for agent in self.agents}, {}

    def step(self, actions):
        assert all(map(self.space.contains, actions.values())), actions
        return {agent: observable(action) for agent, action in actions.items()}, {}, {}, {}, {}


def bridged(kind, space):
    if kind == "pettingzoo":
        return wrappers.AgentsAsInstances(jaxenv.from_pettingzoo(Agents, 1, num_workers=0, space=space))
    if kind == "vector":
        return jaxenv.from_gym_vector(SyncVectorEnv([functools.partial(echo, space)] * 2))
    return jaxenv.from_gym(echo, 2, num_workers=0, space=space)


def assert_same(space, expected):
    """Gymnasium's equality overlooks the order of keys, and small differences in bounds."""
    assert space == expected
    assert repr(space) == repr(expected)
    equal(spaces.flatten_space(space).high, spaces.flatten_space(expected).high)


@pytest.mark.parametrize(("kind", "space"), [("gym", SPACE), ("vector", SPACE), ("pettingzoo", AGENTS_SPACE)])
def test_saturated_actions_are_members_and_a_consumer_gets_the_envs_spaces(kind, space):
    with bridged(kind, space) as envs:
        state, _ = envs.reset(key())
        for bound in ("low", "high"):
            actions = jax.tree.map(lambda part: np.stack([getattr(part, bound)] * 2), as_tree(envs.action_space))  # noqa: B023
            state, _ = envs.step(state, actions)
        assert_same(jaxenv.to_gymnasium(envs).single_action_space, space)


def test_an_action_outside_the_space_is_not_clipped(bridge):
    class Keeping(Counter):
        action_space = PARTS["tenths"]

        def step(self, action):
            self.action = action
            return super().step(action)

    envs = bridge(Keeping, 1)
    envs.step(envs.reset(key())[0], np.float32([[0.1, 0.5]]))
    assert envs.get_attr("action")[0].tolist() == [0.1, 0.5]


def test_nor_does_it_wrap_around_in_a_narrow_dtype(bridge):
    envs = bridge(Echo, 2, space=spaces.Discrete(3, dtype=np.uint8))
    state, _ = envs.reset(key())
    state, ts = envs.step(state, np.int32([1, 257]), mask=np.array([True, False]))
    assert ts.obs[0] == 1
    with pytest.raises(ValueError, match="257"):
        envs.step(state, np.int32([1, 257]))


class Ordered(Counter):
    observation_space = spaces.Dict([("speed", spaces.Box(0, 9, (1,))), ("fuel", spaces.Box(0, 9, (1,)))])

    def observe(self):
        return {"speed": np.float32([1]), "fuel": np.float32([2])}


def test_gymnasium_and_jaxenv_flatten_in_the_envs_order(bridge):
    envs = bridge(Ordered, 1)
    equal(FlattenObservation(jaxenv.to_gymnasium(envs)).reset()[0], [[1, 2]])
    equal(wrappers.FlattenObservation(envs).reset(key())[1], [[1, 2]])
    for wrapped in (wrappers.NormalizeObservation(envs), wrappers.FrameStack(envs, 2)):
        assert list(jaxenv.spaces.to_gymnasium(wrapped.observation_space)) == ["speed", "fuel"]


class Configurable(Counter):
    """Each reset takes the next value of each attribute in `plan`, and then keeps the last."""

    def __init__(self, **plan):
        super().__init__(goal=2)
        self.plan = {name: iter(values) for name, values in plan.items()}

    def reset(self, *, seed=None, options=None):
        vars(self).update({name: next(values, getattr(self, name)) for name, values in self.plan.items()})
        return super().reset(seed=seed)

    def observe(self):
        return np.zeros(self.observation_space.shape, np.float32)


def test_spaces_that_the_first_reset_settles_are_followed(bridge):
    envs = bridge(Configurable, 1, action_space=[spaces.Discrete(9)], observation_space=[spaces.Box(0, 1, (3,))])
    assert envs.action_space.n == 9
    assert play(envs, 3).obs.shape == (3, 1, 3)
    options = {"space": spaces.Discrete(9)}
    with jaxenv.from_pettingzoo(Agents, 1, num_workers=0, space=spaces.Discrete(5), reset_options=options) as envs:
        equal(envs.action_space.nvec, [9, 9])


def test_narrower_bounds_on_an_episodes_observation_are_no_change(bridge):
    envs = bridge(Configurable, 1, observation_space=[spaces.Box(0, 5, (1,)), spaces.Box(0, 7, (1,))])
    assert envs.observation_space.high == 1e6
    equal(play(envs, 4).terminated[:, 0], [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"action_space": [spaces.Discrete(9)], "info_keys": {}}, "action_space"),  # No spare is built.
        ({"action_space": [spaces.Discrete(2), spaces.Discrete(1)]}, "action_space"),
        ({"observation_space": [spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,))]}, "observation_space"),
    ],
)
def test_any_other_change_is_refused(bridge, options, name):
    envs = bridge(Configurable, 1, **options)
    with pytest.raises(jaxenv.BridgeError, match=f"{name} has changed from .* to .* Declare one"):
        envs.step(envs.step(envs.reset(key())[0], idle(envs))[0], idle(envs))


def test_a_change_in_place_or_inside_a_vector_env_is_refused(bridge):
    envs = bridge(lambda: Echo(spaces.Discrete(5)), 1)
    envs.get_attr("action_space")[0].n = 9
    with pytest.raises(jaxenv.BridgeError, match="action_space has changed"):
        envs.reset(key())
    theirs = SyncVectorEnv([lambda: Configurable(action_space=[spaces.Discrete(9)])])
    with jaxenv.from_gym_vector(theirs) as envs, pytest.raises(jaxenv.BridgeError, match="action_space has changed"):
        envs.reset(key())


def test_an_entry_of_text_can_be_dropped_as_the_refusal_says(bridge):
    class Told(Counter):
        observation_space = spaces.Dict(image=Counter.observation_space, mission=spaces.Text(9))

        def observe(self):
            return {"image": super().observe(), "mission": "go"}

    with pytest.raises(TypeError, match=r"\['mission'\] is a Text.* drop it: .*gymnasium.wrappers.FilterObservation"):
        bridge(Told, 1)
    equal(play(bridge(lambda: gymnasium.wrappers.FilterObservation(Told(), ["image"]), 1), 1).obs["image"], 1)
