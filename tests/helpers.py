"""Small envs and functions that many tests use."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces

ROOT = Path(__file__).parent.parent
ATARI_IDS = [each for each in jaxenv.env_ids() if each.startswith("ALE/") or "NoFrameskip" in each]
BUILT_IN_IDS = [each for each in jaxenv.env_ids() if each not in ATARI_IDS]  # Those have tests of their own.
DM_IDS = [each for each in BUILT_IN_IDS if each.startswith("dm_control/")]
LARGE_DM_IDS = [each for each in DM_IDS if re.search("/(dog|humanoid_CMU|manipulator|quadruped|stacker)-", each)]
# Of those, the ones that stand for the rest, which differ from one of them in a reward or a few geoms.
CHOSEN_LARGE_DM_IDS = [each for each in LARGE_DM_IDS if re.search("fetch|escape|CMU-run|insert_peg|stack_4", each)]
_SMALL_DM_IDS = [each for each in DM_IDS if each not in LARGE_DM_IDS and not re.search("poles|mass-hard", each)]
ONE_OF_EACH_SMALL_DOMAIN = list({each.split("-")[0]: each for each in _SMALL_DM_IDS}.values())
ONE_OF_EACH_DOMAIN = sorted(ONE_OF_EACH_SMALL_DOMAIN + CHOSEN_LARGE_DM_IDS)
PHYSICS_IDS = [each for each in BUILT_IN_IDS if each.startswith(("Bipedal", "LunarLander")) or each.endswith("-v5")]
PHYSICS_IDS += [each for each in ONE_OF_EACH_SMALL_DOMAIN if "lqr" not in each]  # Its actions have no bounds.
WALKING_IDS = [each for each in BUILT_IN_IDS if each.endswith("Walk-v0")]
ROBOT_IDS = [*WALKING_IDS, "PandaLift-v0"]
SPATIAL_IDS = ["Ant-v5", "Humanoid-v5", "HumanoidStandup-v5", "Pusher-v5"]
GYMNASIUM_IDS = [each for each in BUILT_IN_IDS if each in gymnasium.registry and each not in DM_IDS]
V4_IDS = [each.replace("-v5", "-v4") for each in BUILT_IN_IDS if each.endswith("-v5")]
SPATIAL_V4_IDS = [each.replace("-v5", "-v4") for each in SPATIAL_IDS]


def kernels_in_a_step(env_id):
    return 3 if env_id.startswith(("Bipedal", "LunarLander")) or env_id in SPATIAL_IDS + DM_IDS else 2


def marked(values, **chosen):
    """Parameters for a test. `every_jax=[a]` gives that marker to the value `a`."""
    return [pytest.param(x, marks=[getattr(pytest.mark, name) for name in chosen if x in chosen[name]]) for x in values]


def slow_but(values, quick):
    return marked(values, slow=[x for x in values if x not in quick])


def optimized(function):
    """`jax.jit` with XLA's optimiser on, as users have it, whatever the other tests have."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 3})


def key(seed=0):
    return jax.random.key(seed)


class Counter(jaxenv.Env):
    """Observes its steps since reset, pays 1 a step, and terminates at `goal`."""

    goal: float = 1000.0
    max_episode_steps = 3

    observation_space = spaces.Box(0, 1e6, shape=(1,))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        return jnp.zeros(1, jnp.float32), jnp.zeros(1, jnp.float32)

    def step(self, key, state, action):
        count = state + 1
        info = {"count": count[0], "cost": (count[0] == 1).astype(jnp.float32), "action": action}
        return count, jaxenv.TimeStep(obs=count, reward=1.0, terminated=count[0] >= self.goal, info=info)


class Noisy(jaxenv.Env):
    """Starts and moves at random, and ends at random. Observes its position and `scale`."""

    scale: float = 1.0
    end_rate: float = 0.3

    observation_space = spaces.Box(-np.inf, np.inf, shape=(2,))
    action_space = spaces.Box(-1, 1, shape=(1,))

    def reset(self, key):
        position = self.scale * jax.random.uniform(key, minval=1, maxval=2)
        return position, self.observe(position)

    def step(self, key, state, action):
        noise, end = jax.random.uniform(key, (2,))
        position = state + action[0] + noise
        return position, jaxenv.TimeStep(obs=self.observe(position), reward=position, terminated=end < self.end_rate)

    def observe(self, position):
        return jnp.stack([position, self.scale], dtype=jnp.float32)


class Fragile(jaxenv.Env):
    """Counts its steps. At `breaks_at`, its reward or the last entry of its observation becomes `value`."""

    breaks_at: float = 3.0
    value: float = np.nan
    spoils: str = "obs"
    size: int = 1

    action_space = spaces.Discrete(2)

    @property
    def observation_space(self):
        return spaces.Box(-np.inf, np.inf, (self.size,))

    def reset(self, key):
        return jnp.zeros(()), self.observe(jnp.zeros(()))

    def step(self, key, state, action):
        count = state + 1
        reward = self.spoilt("reward", count, 1.0)
        return count, jaxenv.TimeStep(obs=self.observe(count), reward=reward, terminated=False, info={"count": count})

    def observe(self, count):
        return jnp.full(self.size, count).at[-1].set(self.spoilt("obs", count, count))

    def spoilt(self, part, count, usual):
        return jnp.where((count == self.breaks_at) & (part == self.spoils), self.value, usual)


def counters(goals, **options):
    """A Counter for each goal, with no time limit unless one is given."""
    options = {"max_episode_steps": None, **options}
    return jaxenv.vectorize(Counter(), len(goals), per_env={"goal": jnp.array(goals)}, **options)


def idle(envs):
    """All-zero actions."""
    return jnp.zeros((envs.num_envs, *envs.action_space.shape), envs.action_space.dtype)


def idle_policy(envs):
    return lambda key, obs: idle(envs)


def random_policy(envs):
    return lambda key, obs: envs.action_space.sample(key, envs.num_envs)


def scan(envs, state, num_steps, actions=None, mask=None):
    """The state after these steps, and their TimeSteps stacked. `actions` is the same at every step."""
    actions = idle(envs) if actions is None else actions
    return jax.lax.scan(lambda state, _: envs.step(state, actions, mask), state, length=num_steps)


def play(envs, num_steps, seed=0, actions=None):
    return scan(envs, envs.reset(key(seed))[0], num_steps, actions)[1]


def equal(actual, expected):
    np.testing.assert_array_equal(actual, expected)


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def assert_errors_within(errors, usual, largest, outliers=0):
    """In float32 a contact may begin a physics step early or late. That is an outlier, and even it has a bound."""
    assert np.quantile(errors, 0.99) <= usual
    assert np.sum(errors > largest) <= outliers
    assert np.max(errors) <= max(largest, 1)


def types_of(tree):
    return jax.tree.map(lambda x: (x.shape, x.dtype, jax.typeof(x).weak_type), tree)


@contextlib.contextmanager
def compilations():
    """Gives a list, which gains an entry for each program that is lowered in the block."""
    events = []

    def listener(name, *_, **__):
        if name.endswith("jaxpr_to_mlir_module_duration"):
            events.append(name)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def child_environment(folder):
    """For a process that runs the checkout's jaxenv. It shares this one's compile cache, and has no other."""
    places = {"XDG_CACHE_HOME": str(folder / "cache"), "MINARI_DATASETS_PATH": str(folder / "datasets")}
    return {**os.environ, "PYTHONPATH": str(ROOT), **places}


def python(folder, *arguments, check=True):
    """Run Python in `folder`."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=child_environment(folder),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or result.returncode == 0, result.stderr
    result.stderr = re.sub(".*cpu_aot_loader.*\n", "", result.stderr)  # jaxlib 0.10's false alarm at each cache hit.
    return result


def wait_until(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def snippets(page, label=""):
    """The Python of a page of the manual. A label marks code that needs that library."""
    return "\n".join(re.findall(rf"```python ?{label}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def run_export_snippet(label):
    """Returns its variables."""
    exec(snippets("docs/exports.md", label), variables := {})
    return variables
