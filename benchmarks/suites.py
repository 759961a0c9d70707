"""Imported envs beside their suites' own auto-reset, under random actions on one device: `suites.py [ID...]`.

Both sides consume the observations, rewards and flags, and keep the observations for the next step, as a policy needs
them. Otherwise XLA would add them up without ever storing them. Brax and Playground restart from an episode's first
state, where jaxenv draws a new one.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
from common import print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import Stopwatch, random_play

OwnLoop = tuple[Callable[..., Any], Callable[..., Any]]  # reset(key) -> state, step(key, state, action) -> both.


def keeping_obs(reset: Callable[..., Any], advance: Callable[..., Any]) -> OwnLoop:
    """For a suite whose state does not hold the observation. `reset` gives both, the observation first."""

    def step(key: jax.Array, kept: Any, action: Any) -> Any:
        state, outputs = advance(key, kept[1], action)
        return (outputs[0], state), outputs

    return reset, step


def gymnax_like(env: Any, params: Any) -> OwnLoop:
    def step(key: jax.Array, state: Any, action: Any) -> Any:
        obs, state, *outcome, _ = env.step(key, state, action, params)
        return state, (obs, outcome)

    return keeping_obs(lambda key: env.reset(key, params), step)


def gymnax(name: str) -> OwnLoop:
    import gymnax

    return gymnax_like(*gymnax.make(name))


def craftax(name: str) -> OwnLoop:
    from craftax.craftax_env import make_craftax_env_from_name

    return gymnax_like(env := make_craftax_env_from_name(name, auto_reset=True), env.default_params)


def brax_like(env: Any) -> OwnLoop:
    def step(key: jax.Array, state: Any, action: Any) -> Any:
        state = env.step(state, action)
        return state, (state.obs, state.reward, state.done)

    return env.reset, step


def brax(name: str) -> OwnLoop:
    from brax import envs

    return brax_like(envs.create(name))


def playground(name: str) -> OwnLoop:
    from mujoco_playground import registry, wrapper

    return brax_like(wrapper.wrap_for_brax_training(registry.load(name, config_overrides={"impl": "jax"})))


def pgx(name: str) -> OwnLoop:
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make(name)

    def step(key: jax.Array, state: Any, action: Any) -> Any:
        state = auto_reset(env.step, env.init)(state, action, key)
        return state, (state.observation, state.rewards, state.terminated)

    return env.init, step


def jumanji(name: str) -> OwnLoop:
    import jumanji.wrappers

    env = jumanji.wrappers.AutoResetWrapper(jumanji.make(name))

    def reset(key: jax.Array) -> Any:
        state, ts = env.reset(key)
        return ts.observation, state

    def step(key: jax.Array, state: Any, action: Any) -> Any:
        state, ts = env.step(state, action)
        return state, (ts.observation, ts.reward, ts.last())

    return keeping_obs(reset, step)


def of_timesteps(reset: Callable[..., Any], advance: Callable[..., Any]) -> OwnLoop:
    return reset, lambda key, ts, action: ((ts := advance(ts, action)), (ts.observation, ts.reward, ts.step_type))


def navix(name: str) -> OwnLoop:
    import navix

    env = navix.make(name)
    return of_timesteps(env.reset, env.step)


def xminigrid(name: str) -> OwnLoop:
    import xminigrid.wrappers

    env, params = xminigrid.make(name)
    env = xminigrid.wrappers.GymAutoResetWrapper(env)
    return of_timesteps(functools.partial(env.reset, params), functools.partial(env.step, params))


def jaxmarl(name: str) -> OwnLoop:
    import jaxmarl

    env = jaxmarl.make(name)

    def step(key: jax.Array, state: Any, action: Any) -> Any:
        obs, state, rewards, dones, _ = env.step(key, state, dict(zip(env.agents, action, strict=True)))
        return state, (obs, rewards, dones["__all__"])

    return keeping_obs(env.reset, step)


def own_play(env_id: str, envs: jaxenv.VectorEnv) -> Stopwatch:
    suite, _, name = env_id.partition("/")
    reset, advance = globals()[suite](name)
    if suite != "playground":  # Its wrappers make the batch.
        reset, advance = jax.vmap(reset), jax.vmap(advance)

    def step(key: jax.Array, state: Any) -> Any:
        keys = jax.random.key_data(jax.random.split(key, envs.num_envs))
        return advance(keys, state, envs.action_space.sample(key, envs.num_envs))

    state = jax.jit(reset)(jax.random.split(jax.random.PRNGKey(0), envs.num_envs))
    return Stopwatch(step, state, envs.num_envs)


CASES = {
    "gymnax/CartPole-v1": 1024,
    "gymnax/Breakout-MinAtar": 1024,
    "brax/hopper": 128,
    "playground/CartpoleBalance": 256,
    "jumanji/Snake-v1": 1024,
    "pgx/minatar-breakout": 1024,
    "craftax/Craftax-Classic-Symbolic-v1": 256,
    "navix/Navix-DoorKey-5x5-v0": 1024,
    "xminigrid/MiniGrid-DoorKey-5x5": 1024,
    "jaxmarl/MPE_simple_spread_v3": 1024,
}
KEYWORDS = {"playground": {"physics": "mjx"}}  # playground.py measures it on our physics.


def main() -> None:
    jaxenv.configure()
    print_heading(["Env", "Instances", "Through jaxenv", "The suite's own", "Ratio"])
    for env_id in sys.argv[1:] or CASES:
        envs = jaxenv.make_vec(env_id, CASES.get(env_id, 256), **KEYWORDS.get(env_id.partition("/")[0], {}))
        ours, own = race({"ours": random_play(envs).rate, "own": own_play(env_id, envs).rate}, 9, 0.4).values()
        print_row(env_id, f"{envs.num_envs:,}", short(ours), short(own), f"{ours / own:.2f}")


if __name__ == "__main__":
    main()
