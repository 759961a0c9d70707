"""Each suite's env, stepped through the suite's own calls. None of this uses jaxenv."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp


@dataclasses.dataclass
class ByHand:
    """`reset(key)` gives (state, obs), and `step(key, state, action)` adds reward, terminated and truncated."""

    reset: Callable
    step: Callable


def gymnax(name, limit):
    import gymnax

    env, params = gymnax.make(name)
    params = params.replace(max_steps_in_episode=limit)

    def step(key, state, action):
        obs, state, reward, terminated, _ = env.step_env(key, state, action, params)
        return state, obs, reward, terminated, env.is_truncated(state, params)

    return ByHand(lambda key: env.reset(key, params)[::-1], step)


def craftax(name, limit):
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name(name, auto_reset=False)
    params = env.default_params.replace(max_timesteps=limit)

    def step(key, state, action):
        obs, state, reward, done, _ = env.step(key, state, action, params)
        timed_out = state.timestep >= limit
        return state, obs, reward, done & ~timed_out, timed_out

    return ByHand(lambda key: env.reset(key, params)[::-1], step)


def _with_episode_wrapper(env, limit):
    from brax.envs.wrappers.training import EpisodeWrapper

    env = EpisodeWrapper(env, limit, 1)

    def step(key, state, action):
        if "rng" in state.info:
            state.info["rng"] = key
        state = env.step(state, action)
        return state, state.obs, state.reward, state.done > state.info["truncation"], state.info["steps"] >= limit

    return ByHand(lambda key: ((state := env.reset(key)), state.obs), step)


def brax(name, limit):
    from brax import envs

    return _with_episode_wrapper(envs.get_environment(name), limit)


def playground(name, limit):
    from mujoco_playground import registry

    return _with_episode_wrapper(registry.load(name, config_overrides={"impl": "jax"}), limit)


def pgx(name, limit):
    import pgx

    env = pgx.make(name)

    def observe(state):
        return (state.legal_action_mask, state.observation) if name == "2048" else state.observation

    def step(key, state, action):
        state = env.step(state, action, key)
        return state, observe(state), state.rewards[0], state.terminated, state._step_count >= limit

    return ByHand(lambda key: ((state := env.init(key)), observe(state)), step)


def navix(name, limit):
    import navix

    env = navix.make(name).replace(max_steps=limit)

    def step(key, ts, action):
        ts = env.step(ts.replace(state=ts.state.replace(key=key)), action)
        return ts, ts.observation, ts.reward, ts.is_termination(), ts.t >= limit

    return ByHand(lambda key: ((ts := env.reset(key)), ts.observation), step)


def xminigrid(name, limit):
    import xminigrid

    env, params = xminigrid.make(name, max_steps=limit)

    def step(key, ts, action):
        ts = env.step(params, ts, action)
        return ts, ts.observation, ts.reward, ts.discount == 0, ts.state.step_num == limit

    return ByHand(lambda key: ((ts := env.reset(params, key)), ts.observation), step)


def jumanji(name, limit):
    import jumanji

    env, endless = jumanji.make(name, time_limit=limit), jumanji.make(name, time_limit=1000)
    has_agents = bool(env.reward_spec.shape)

    def observe(ts):
        obs = ts.observation._asdict()
        return obs | {"step_count": jnp.full(env.num_agents, obs["step_count"])} if has_agents else obs

    def reset(key):
        state, ts = env.reset(key)
        return state, observe(ts)

    def step(key, state, action):
        if name.startswith("Tetris"):  # A rotation, and one of ten columns.
            action = jnp.array([action // 10, action % 10])
        terminated = endless.step(state.replace(key=key), action)[1].last()
        state, ts = env.step(state.replace(key=key), action)
        return state, observe(ts), ts.reward, terminated, ts.last() & ~terminated

    return ByHand(reset, step)


def jaxmarl(name, limit):
    import jaxmarl

    is_brax, is_smax = name.startswith("hopper"), "SMAX" in name
    env = jaxmarl.make(name, **({"episode_length": limit, "auto_reset": False} if is_brax else {"max_steps": limit}))

    def stacked(by_agent):
        rows = [jnp.ravel(by_agent[agent]) for agent in env.agents]
        return jnp.stack([jnp.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])

    def observe(obs, state):
        return (stacked(env.get_avail_actions(state)), stacked(obs)) if is_smax else stacked(obs)

    def reset(key):
        obs, state = env.reset(key)
        return state, observe(obs, state)

    def step(key, state, action):
        obs, state, rewards, dones, info = env.step_env(key, state, dict(zip(env.agents, action, strict=True)))
        terminated = jnp.asarray(False)
        if is_brax:
            terminated = dones["__all__"] & (info["truncation"] == 0)
        elif is_smax:
            terminated = ~state.state.unit_alive.reshape(2, -1).any(axis=1).all()
        return state, observe(obs, state), stacked(rewards), terminated, dones["__all__"] & ~terminated

    return ByHand(reset, step)


def flat(tree):
    return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(tree)])
