"""Gymnasium's BipedalWalker on Box2D, played and copied for comparison. `benchmarks/fidelity.py` uses this too."""

from functools import partial
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.box2d.bipedal_walker import BipedalWalkerHeuristics

import jaxenv
from jaxenv.envs.box2d.walker_model import SOLVING_ORDER, SPACING
from jaxenv.physics.box2d import settings
from jaxenv.physics.box2d.course import FIRST_BOX, NO_BOX, NOTHING
from jaxenv.physics.box2d.course_contacts import MOST_CONTACTS
from jaxenv.physics.box2d.neighbours import MOST_NEIGHBOURS
from tests.helpers import optimized

FLAGS, LIDAR = [8, 13], slice(14, None)
NO_TOUCH = [-1, -1, -1, 0, 0, 0, 0]


def heuristic():
    """A new one, with its own memory. It takes one observation."""
    walker = BipedalWalkerHeuristics()
    return lambda obs: np.array(walker.step_heuristic(obs), np.float32)


def at_random(seed):
    rng = np.random.default_rng(seed)
    return lambda obs: rng.uniform(-1, 1, 4).astype(np.float32)


def policy_for(policy, seed):
    """`policy` is "heuristic", "random", or a function of one observation."""
    return heuristic() if policy == "heuristic" else at_random(seed) if policy == "random" else policy


def boxes_of(walker):
    """A row (left, right, bottom, top) for each, from left to right."""
    outlines = [np.array(body.fixtures[0].shape.vertices) for body in walker.terrain]
    return sorted((x.min(), x.max(), y.min(), y.max()) for x, y in (each.T for each in outlines if len(each) == 4))


def course_of(walker):
    boxes = boxes_of(walker)
    return walker.terrain_y, np.reshape(boxes + [NO_BOX] * (48 * walker.hardcore - len(boxes)), (-1, 4))


def _copy_state(walker, course, still_steps):
    """The leaves of a CourseWorld, in order."""
    bodies = [walker.hull, *walker.legs]
    motions = [[*body.worldCenter, body.angle, *body.linearVelocity, body.angularVelocity] for body in bodies]
    flags = [(walker.game_over,) * 2, *((getattr(leg, "ground_contact", False), False) for leg in walker.legs)]
    contact_caches = [[*_copy_touches(body, course[1]), *own] for body, own in zip(bodies, flags, strict=True)]
    joints = [walker.joints[i] for i in SOLVING_ORDER]
    island = [x for j in joints for x in (*j.GetReactionForce(1), j.GetMotorTorque(1), j.GetReactionTorque(1))]
    neighbours = [[*NO_BOX, *neighbours_of(body, course[1])] for body in bodies]
    return motions, contact_caches, neighbours, [*island, still_steps, not walker.hull.awake], *course


def neighbours_of(body, boxes):
    numbers = [_number(each.other, boxes) for each in reversed(body.contacts)]  # The binding lists the oldest first.
    return numbers + [NOTHING] * (MOST_NEIGHBOURS - len(numbers))


def _number(obstacle, boxes):
    outline = obstacle.fixtures[0].shape.vertices
    left = min(x for x, _ in outline)
    return FIRST_BOX + np.abs(boxes[:, 0] - left).argmin() if len(outline) == 4 else round(left / SPACING)


def _copy_touches(body, boxes):
    touches = []
    for each in body.contacts:
        if not each.contact.touching:
            continue
        touch = [_number(each.other, boxes), *NO_TOUCH[1:]]
        is_first, is_box = each.contact.fixtureA.body == each.other, touch[0] >= FIRST_BOX
        for i, point in enumerate(each.contact.manifold.points):
            touch[1 + i] = _feature(point.id.key, is_first, is_box, len(body.fixtures[0].shape.vertices) == 4)
            touch[3 + 2 * i : 5 + 2 * i] = point.normalImpulse, point.tangentImpulse
        touches.append(touch)
    return np.ravel((touches + [NO_TOUCH] * MOST_CONTACTS)[:MOST_CONTACTS])


def _feature(key, obstacle_is_first, is_box, is_limb):
    index_a, index_b, a_is_face, b_is_face = key.to_bytes(4, "little")
    of_obstacle, of_body, obstacle_is_face = (
        (index_a, index_b, a_is_face) if obstacle_is_first else (index_b, index_a, b_is_face)
    )
    of_body = (of_body + 2) % 4 if is_limb else of_body  # Our limbs begin at the opposite corner.
    if is_box:
        return 64 * (not obstacle_is_face) + 8 * of_obstacle + of_body
    return of_body if obstacle_is_face and not of_obstacle else _of_an_edge(key, is_limb)


def _of_an_edge(key, is_limb):
    index_a, index_b, a_is_face, _ = key.to_bytes(4, "little")
    turned = (lambda index: (index + 2) % 4) if is_limb else (lambda index: index)
    return 8 * turned(index_a) + turned(index_b) if a_is_face else 8 * (turned(index_b) + 8) + index_a


def _is_still(walker):
    return walker.hull.awake and all(
        body.linearVelocity.length <= settings.LINEAR_SLEEP_SPEED
        and abs(body.angularVelocity) <= settings.ANGULAR_SLEEP_SPEED
        for body in (walker.hull, *walker.legs)
    )


class RealSteps(NamedTuple):
    state: list[np.ndarray]  # Before each step, as the leaves of a CourseWorld.
    is_first: np.ndarray  # Of its episode.
    actions: np.ndarray
    obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray


def real_steps(env_id, policy, num_steps, longest_episode=2000):
    rows, seed = [], 0
    while len(rows) < num_steps:
        walker, act, still_steps = gymnasium.make(env_id).unwrapped, policy_for(policy, seed), 0
        (obs, _), seed = walker.reset(seed=seed), seed + 1
        course = course_of(walker)
        for i in range(longest_episode):
            state, action = _copy_state(walker, course, still_steps), np.asarray(act(obs))
            obs, reward, terminated, _, _ = walker.step(action)
            rows.append((*state, i == 0, action, obs, reward, terminated))
            still_steps = (still_steps + 1) * _is_still(walker)
            if terminated:
                break
    *state, is_first, actions, obs, reward, terminated = map(np.array, zip(*rows, strict=True))
    return RealSteps([x.astype(float) for x in state], is_first, actions, obs, reward, terminated)


class Errors(NamedTuple):
    """Of each step."""

    obs: np.ndarray  # The largest over all but the feet's flags.
    lidar: np.ndarray
    reward: np.ndarray
    wrong_flag: np.ndarray  # A foot's.
    wrong_end: np.ndarray
    on_a_box: np.ndarray


def errors_on(env_id, real):
    """Every one of these steps, taken here too from a copy of Box2D's state.

    The neighbours are copied only when an episode begins, since Box2D does not show the bodies' reach.
    """
    env, key = jaxenv.make(env_id), jax.random.key(0)
    state = jax.tree.structure(jax.eval_shape(env.reset, key)[0]).unflatten(real.state)

    def step(neighbours, given):
        state, is_first, action = given
        state = state._replace(neighbours=jax.tree.map(partial(jnp.where, is_first), state.neighbours, neighbours))
        state, ts = env.step(key, state, action)
        return state.neighbours, ts

    first = jax.tree.map(lambda x: jnp.asarray(x[0]), state.neighbours)
    ts = jax.device_get(optimized(partial(jax.lax.scan, step))(first, (state, real.is_first, real.actions))[1])
    errors = np.abs(ts.obs - real.obs)
    return Errors(
        np.delete(errors, FLAGS, axis=1).max(axis=1),
        errors[:, LIDAR].max(axis=1),
        np.abs(ts.reward - real.reward),
        errors[:, FLAGS].any(axis=1),
        ts.terminated != real.terminated,
        (real.state[1][..., : -2 : len(NO_TOUCH)] >= FIRST_BOX).any(axis=(1, 2)),
    )


def _summary(returns, lengths, last_rewards):
    return {"return": returns, "length": lengths, "fell": last_rewards == -100}


def real_episodes(env_id, policy, num_episodes, in_one_env=False):
    """In an env that has been reset before, Box2D meets the edges in another order, so a seed gives another episode."""
    env, rows = None, []
    for seed in range(num_episodes):
        env = env if env and in_one_env else gymnasium.make(env_id, disable_env_checker=True)
        (obs, _), act, rewards, ends = env.reset(seed=seed), policy_for(policy, seed), [], []
        while not any(ends):
            obs, reward, *ends, _ = env.step(np.asarray(act(obs)))
            rewards.append(reward)
        rows.append((sum(rewards), len(rewards), reward))
    return _summary(*map(np.array, zip(*rows, strict=True)))


def our_episodes(env_id, policy, num_episodes):
    """An episode of each instance, from JAX's own random numbers. A trained policy takes the whole batch."""
    envs = jaxenv.make_vec(env_id, num_episodes)
    (state, obs), step = envs.reset(jax.random.key(0)), jax.jit(envs.step)
    own = [policy_for(policy, num_episodes + i) for i in range(num_episodes)]
    running, rows = np.ones(num_episodes, bool), np.zeros((3, num_episodes))
    while running.any():
        actions = np.zeros((num_episodes, 4), np.float32)
        live = np.flatnonzero(running)
        actions[live] = policy(obs)[live] if callable(policy) else [own[i](obs[i]) for i in live]
        state, ts = step(state, actions, running)
        ts = jax.device_get(ts)
        rows[:, ts.done] = np.array([ts.episode_return, ts.episode_length, ts.reward])[:, ts.done]
        obs, running = ts.obs, running & ~ts.done
    return _summary(*rows)
