"""Gymnasium's LunarLander on Box2D, played and copied for comparison. `benchmarks/fidelity.py` uses this too."""

from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

import jaxenv
from jaxenv.core.trees import select
from jaxenv.envs.box2d.lander_model import LANDER
from jaxenv.physics.box2d import settings
from tests.helpers import optimized

LIMIT = 1000


def real_policy(name, env, seed):
    if name == "heuristic":
        return lambda obs: heuristic(env, obs)
    env.action_space.seed(seed)
    return lambda obs: env.action_space.sample() * (name == "random")


def our_policy(name, envs):
    """The same policies in JAX, with the heuristic's gains."""
    if name != "heuristic":
        return lambda key, obs: envs.action_space.sample(key, envs.num_envs) * (name == "random")

    def policy(key, obs):
        x, y, x_speed, y_speed, angle, spin, *legs = obs.T
        down = legs[0] + legs[1] > 0
        turn = jnp.where(down, 0, (jnp.clip(0.5 * x + x_speed, -0.4, 0.4) - angle) * 0.5 - spin)
        lift = jnp.where(down, 0, (0.55 * jnp.abs(x) - y) * 0.5) - 0.5 * y_speed
        if envs.action_space.shape:
            return jnp.clip(jnp.stack([20 * lift - 1, -20 * turn], axis=1), -1, 1)
        return jnp.select([(lift > jnp.abs(turn)) & (lift > 0.05), turn < -0.05, turn > 0.05], [2, 3, 1], 0)

    return policy


def draws(seed, wind=False):
    """What Gymnasium draws from this seed: the arguments of `_start`, and each step's engine noise."""
    rng, _ = gymnasium.utils.seeding.np_random(seed)
    heights, push = rng.uniform(0, 400 / 30 / 2, 12), rng.uniform(-1000, 1000, 2)
    phases = np.array([rng.integers(-9999, 9999) for _ in range(2)] if wind else [0, 0], float)
    return (heights, push, phases), rng.uniform(-1, 1, (LIMIT + 1, 2))[1:]


def _copy_state(lander, still_steps):
    """The leaves of a LanderState, in order."""
    bodies = [lander.lander, *lander.legs]
    motions = [[*body.worldCenter, body.angle, *body.linearVelocity, body.angularVelocity] for body in bodies]
    flags = [(lander.game_over,) * 2, *((leg.ground_contact, False) for leg in lander.legs)]
    contact_caches = [[*_copy_contacts(body), *own] for body, own in zip(bodies, flags, strict=True)]
    joints = [leg.joint for leg in lander.legs[::-1]]
    island = [x for j in joints for x in (*j.GetReactionForce(1), j.GetMotorTorque(1), j.GetReactionTorque(1))]
    heights = [poly[0][1] for poly in lander.sky_polys] + [lander.sky_polys[-1][1][1]]
    phases = [lander.wind_idx, lander.torque_idx] if lander.enable_wind else [0, 0]
    return motions, contact_caches, [*island, still_steps, 0], heights, phases, [0, 0]


def _copy_contacts(body):
    values = [[-1, -1, 0, 0, 0, 0], [-1, -1, 0, 0, 0, 0]]
    for contact in (each.contact for each in body.contacts if each.contact.touching):
        own = values[round(contact.fixtureA.shape.vertices[0][0] / LANDER.terrain_spacing) % 2]
        for i, point in enumerate(contact.manifold.points):
            index_a, index_b, a_is_face, _ = point.id.key.to_bytes(4, "little")
            own[i] = 8 * index_a + index_b if a_is_face else 8 * (index_b + 8) + index_a
            own[2 + 2 * i : 4 + 2 * i] = point.normalImpulse, point.tangentImpulse
    return values[0] + values[1]


def _is_still(lander):
    return all(
        body.linearVelocity.length <= settings.LINEAR_SLEEP_SPEED
        and abs(body.angularVelocity) <= settings.ANGULAR_SLEEP_SPEED
        for body in (lander.lander, *lander.legs)
    )


class Errors(NamedTuple):
    """Of each step."""

    obs: np.ndarray  # The largest over the six continuous observations.
    reward: np.ndarray
    wrong_flag: np.ndarray  # A leg's, or the termination.
    in_flight: np.ndarray
    crash: np.ndarray  # The step that ends an episode on the hull.


class RealSteps(NamedTuple):
    state: list[np.ndarray]  # Before each step, as the leaves of a LanderState.
    actions: np.ndarray
    noise: np.ndarray
    obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    in_flight: np.ndarray
    crash: np.ndarray


def real_steps(policy_name, num_episodes, throw=None, **keywords):
    """`throw` is a velocity that the lander is given at the start."""
    theirs = gymnasium.make("LunarLander-v3", **keywords)
    lander, rows = theirs.unwrapped, []
    for seed in range(num_episodes):
        (obs, _), policy, still_steps = theirs.reset(seed=seed), real_policy(policy_name, theirs, seed), 0
        for body in (lander.lander, *lander.legs) if throw else ():
            body.linearVelocity = throw
        for noise in draws(seed, lander.enable_wind)[1]:
            state, action = _copy_state(lander, still_steps), policy(obs)
            obs, reward, terminated, _, _ = theirs.step(action)
            near = any(each.contact.touching for body in (lander.lander, *lander.legs) for each in body.contacts)
            near |= any(max(own[0:2] + own[6:8]) >= 0 for own in state[1])
            rows.append((*state, action, noise, obs, reward, terminated, not near, lander.game_over))
            still_steps = (still_steps + 1) * _is_still(lander)
            if terminated:
                break
    *state, actions, noise, obs, reward, terminated, in_flight, crash = map(np.array, zip(*rows, strict=True))
    return RealSteps(
        [x.astype(float) for x in state], actions, noise, obs, reward, terminated, in_flight & ~crash, crash
    )


def one_step_errors(policy_name, num_episodes, throw=None, **keywords):
    """Every step of these episodes, taken here too from a copy of Box2D's state, with the same noise."""
    leaves, actions, noise, obs, reward, terminated, *kinds = real_steps(policy_name, num_episodes, throw, **keywords)
    ours = jaxenv.make("LunarLander-v3", **keywords)
    state = jax.tree.structure(jax.eval_shape(ours.reset, jax.random.key(0))[0]).unflatten(leaves)
    ts = jax.device_get(optimized(jax.vmap(ours._advance))(state, actions, noise)[1])
    wrong_flag = (ts.obs[:, 6:] != obs[:, 6:]).any(axis=1) | (ts.terminated != terminated)
    errors = np.abs(ts.obs - obs)[:, :6].max(axis=1), np.abs(ts.reward - reward)
    return Errors(*errors, wrong_flag, *kinds)


def _summary(returns, lengths, last_rewards, terminated):
    landed = terminated & (last_rewards == 100)
    return {
        "return": returns,
        "length": lengths,
        "landed": landed,
        "crashed": terminated & ~landed,
        "timed out": ~terminated,
    }


def real_episodes(policy_name, num_episodes, **keywords):
    env, rows = gymnasium.make("LunarLander-v3", disable_env_checker=True, **keywords).unwrapped, []
    for seed in range(num_episodes):
        (obs, _), policy, rewards, terminated = env.reset(seed=seed), real_policy(policy_name, env, seed), [], False
        while not terminated and len(rewards) < LIMIT:
            obs, reward, terminated, _, _ = env.step(policy(obs))
            rewards.append(reward)
        rows.append((sum(rewards), len(rewards), reward, terminated))
    return _summary(*map(np.array, zip(*rows, strict=True)))


def our_episodes(policy_name, num_envs, each=4, **keywords):
    """The first few episodes of each instance, through auto-reset, from JAX's own random numbers."""
    envs = jaxenv.make_vec("LunarLander-v3", num_envs, **keywords)
    policy, key = our_policy(policy_name, envs), jax.random.key(0)

    def step(loop):
        t, state, finished, rows = loop
        state, ts = envs.step(state, policy(jax.random.fold_in(key, t), envs.observe(state)), finished < each)
        row = jnp.stack([ts.episode_return, ts.episode_length, ts.reward, ts.terminated], axis=1, dtype=float)
        rows = rows.at[jnp.arange(num_envs), jnp.where(ts.done, finished, each)].set(row, mode="drop")
        return t + 1, state, finished + ts.done, rows

    start = (0, envs.reset(key)[0], jnp.zeros(num_envs, int), jnp.zeros((num_envs, each, 4)))
    *totals, terminated = np.array(jax.lax.while_loop(lambda x: x[2].min() < each, step, start)[3]).reshape(-1, 4).T
    return _summary(*totals, terminated > 0)


def paired_episodes(policy_name, num_episodes, **keywords):
    """The episodes of `real_episodes`, with the same terrain, push, noise and random actions, in closed loop."""
    envs, theirs = (
        jaxenv.make_vec("LunarLander-v3", num_episodes, **keywords),
        gymnasium.make("LunarLander-v3", **keywords),
    )
    env, policy = jaxenv.make("LunarLander-v3", **keywords), our_policy(policy_name, envs)
    starts, noise = zip(*(draws(seed, env.enable_wind) for seed in range(num_episodes)), strict=True)
    scripted = None
    if policy_name == "random":
        policies = (real_policy("random", theirs, seed) for seed in range(num_episodes))
        scripted = np.stack([[act(None) for _ in range(LIMIT)] for act in policies], axis=1)

    def step(carry, inputs):
        state, obs, ended = carry
        actions = policy(jax.random.key(0), obs) if scripted is None else inputs[1]
        new, ts = jax.vmap(env._advance)(state, actions, inputs[0])
        carry = (select(ended, state, new), ts.obs, ended | ts.terminated)
        return carry, (jnp.where(ended, 0, ts.reward), ~ended)

    first = (*jax.jit(jax.vmap(env._start))(*map(np.array, zip(*starts, strict=True))), np.zeros(num_episodes, bool))
    (*_, terminated), (rewards, running) = jax.device_get(
        jax.lax.scan(step, first, (np.stack(noise, axis=1), scripted))
    )
    lengths = running.sum(axis=0)
    return _summary(rewards.sum(axis=0), lengths, rewards[lengths - 1, range(num_episodes)], terminated)
