import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces

CALLS = itertools.count()
GENERATOR = np.random.default_rng(0)


class Walker(jaxenv.Env):
    """Sound, until `start` or `change` spoils it."""

    start: object = lambda self, key, state: state
    change: object = lambda self, key, state: state
    report: object = lambda ts: ts
    speed: float = 0.1
    max_episode_steps = 20

    observation_space = spaces.Dict(position=spaces.Box(-3, 3, (1,)))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        state = {"position": jnp.zeros(1, jnp.float32), "fuel": jnp.float32(1)}
        return self.start(self, key, state), {"position": state["position"]}

    def step(self, key, state, action):
        state = {**state, "position": (state["position"] + self.speed * action).astype(jnp.float32)}
        ts = jaxenv.TimeStep(obs={"position": state["position"]}, reward=1.0, terminated=False)
        return self.change(self, key, state), self.report(ts)


def fuel(function):
    return lambda env, key, state: {**state, "fuel": function(env, key, state["fuel"])}


def mixes_instances(value):
    return jax.pure_callback(
        lambda x: np.cumsum(x).reshape(x.shape), jax.typeof(value), value, vmap_method="expand_dims"
    )


FAULTS = {
    "tree": ({"change": lambda env, key, state: {**state, "extra": 0.0}}, r"tree changes at state\['extra'\]"),
    "shape": ({"change": fuel(lambda env, key, x: x[None])}, r"state\['fuel'\] has shape \(\) after reset and \(1,\)"),
    "dtype": ({"change": fuel(lambda env, key, x: x.astype(jnp.int32))}, r"state\['fuel'\] has dtype float32 .* int32"),
    "weak type": ({"change": fuel(lambda env, key, x: 2.0)}, r"state\['fuel'\] has .*(weak type|float64)"),
    "not an array": ({"start": fuel(lambda env, key, x: "full")}, r"state\['fuel'\] is a str"),
    "obs drift": (
        {"report": lambda ts: ts.replace(obs={"position": ts.obs["position"][0]})},
        r"obs\['position'\] has shape",
    ),
    "outside": ({"speed": 1.0}, r"obs\['position'\] is outside its space .* holds 4.0"),
    "NaN in state": ({"change": fuel(lambda env, key, x: jnp.sqrt(x - 0.5))}, r"state\['fuel'\] is NaN.* step 3"),
    "NaN at reset": ({"start": fuel(lambda env, key, x: jnp.log(-x))}, r"state\['fuel'\] is NaN.* after reset"),
    "NaN in reward": ({"report": lambda ts: ts.replace(reward=np.inf)}, "reward is NaN or infinite"),
    "NaN in info": ({"report": lambda ts: ts.replace(info={"cost": np.nan})}, r"info\['cost'\] is NaN"),
    "reward shape": ({"report": lambda ts: ts.replace(reward=jnp.ones(1))}, r"reward must have shape \(\)"),
    "flag dtype": ({"report": lambda ts: ts.replace(terminated=0.0)}, "terminated must be one bool"),
    "no TimeStep": ({"report": lambda ts: (ts.obs, ts.reward)}, "jaxenv.TimeStep"),
    "branch on state": (
        {"change": fuel(lambda env, key, x: x if x > 0 else -x)},
        r"step uses a traced value in Python branching.*if x > 0.*state\['fuel'\]",
    ),
    "branch on field": ({"start": fuel(lambda env, key, x: x if env.speed else -x)}, r"reset uses .*env.speed"),
    "NumPy maths": ({"change": fuel(lambda env, key, x: np.sin(x))}, r"traced value.*np.sin"),
    "counter": ({"change": fuel(lambda env, key, x: x + next(CALLS))}, r"another state\['fuel'\].*hidden state"),
    "attribute": ({"change": fuel(lambda env, key, x: setattr(env, "speed", x))}, "hidden state.*setattr"),
    "NumPy global": (
        {"start": fuel(lambda env, key, x: x * np.random.rand())},
        r"reset gives another state\['fuel'\].*uses NumPy randomness",
    ),
    "NumPy generator": ({"change": fuel(lambda env, key, x: x * GENERATOR.random())}, r"state\['fuel'\].*NumPy"),
    "key reuse": (
        {
            "change": fuel(
                lambda env, key, x: jax.random.normal(key, (), x.dtype) + jax.random.uniform(key, (), x.dtype)
            )
        },
        r"step has key reuse.*jax.random.normal",
    ),
    "key reuse through a space": (
        {"start": fuel(lambda env, key, x: x + env.action_space.sample(key) + env.action_space.sample(key))},
        r"reset has key reuse.*action_space.sample",
    ),
    "vmap": ({"change": fuel(lambda env, key, x: mixes_instances(x))}, r"another state\['fuel'\] under vmap"),
}


@pytest.mark.sampled
def test_a_sound_env_passes(x64):
    assert jaxenv.check_env(Walker()) is None


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(fault, x64):
    fields, message = FAULTS[fault]
    with pytest.raises(jaxenv.EnvCheckError, match=f"Walker.*{message}"):
        jaxenv.check_env(Walker(**fields), num_steps=50)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(position=spaces.Box(-3, 3, (1,), np.float16)), "'position'.*float32 != float16"),
        (spaces.Dict(position=spaces.Box(-3, 3, (2,))), r"'position'.*\(1,\) != \(2,\)"),
        (spaces.Dict(place=spaces.Box(-3, 3, (1,))), "'position'.*'place'"),
    ],
)
def test_an_observation_must_have_its_spaces_type(space, message):
    class Mislabelled(Walker):
        observation_space = space

    with pytest.raises(jaxenv.EnvCheckError, match=f"obs from reset .*{message}.*change the space"):
        jaxenv.check_env(Mislabelled())


def test_a_key_that_is_kept_and_used_at_every_step_is_reuse():
    keeps = Walker(
        start=lambda env, key, state: {**state, "key": key},
        change=lambda env, key, state: {**state, "fuel": jax.random.normal(state["key"])},
    )
    with pytest.raises(jaxenv.EnvCheckError, match="key reuse"):
        jaxenv.check_env(keeps)


def test_render_must_give_a_picture():
    class Blurry(Walker):
        def render(self, state):
            return jnp.zeros((4, 4))

    with pytest.raises(jaxenv.EnvCheckError, match="render must return uint8"):
        jaxenv.check_env(Blurry())
