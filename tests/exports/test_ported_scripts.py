"""Programs in the shapes of PureJaxRL's and CleanRL's, around the lines that the manual adds to them."""

import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxenv
from tests.helpers import ROOT, close, equal


def added_lines(heading):
    """The manual's new code, as a piece for each place in the script."""
    section = (ROOT / "docs/migrating.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    diff = "\n".join(re.findall(r"```diff\n(.*?)```", section, re.DOTALL))
    return ["\n".join(re.findall(r"^\+(.*)", piece, re.MULTILINE)) for piece in diff.split("\n\n")]


def run(code, **variables):
    exec(code, names := {"jaxenv": jaxenv, "jnp": jnp, "np": np, **variables})
    return types.SimpleNamespace(**names)


def test_one_jitted_training_function_mapped_over_seeds():
    make, sizes, reset, step = added_lines("A PureJaxRL script")
    envs = run(make, config={"ENV_NAME": "CartPole-v1", "NUM_ENVS": 32}).envs
    shapes, adam = run(sizes, envs=envs), optax.adam(0.1)

    def env_step(runner, key):
        weights, env_state, obs = runner
        action = jax.random.categorical(key, obs @ weights)
        after = run(step, envs=envs, env_state=env_state, action=action)
        return (weights, after.env_state, after.obsv), (obs, action, after.reward, after.done, after.info)

    def loss(weights, obs, action, returns):
        log_probs = jnp.take_along_axis(jax.nn.log_softmax(obs @ weights), action[..., None], axis=-1)[..., 0]
        return -(log_probs * (returns - returns.mean(axis=1, keepdims=True))).mean()

    def update_step(carry, key):
        (weights, *rest), (obs, action, reward, done, info) = jax.lax.scan(
            env_step, carry[0], jax.random.split(key, 64)
        )
        _, returns = jax.lax.scan(
            lambda later, row: (row[0] + 0.95 * later * ~row[1],) * 2, jnp.zeros(32), (reward, done), reverse=True
        )
        updates, moments = adam.update(jax.grad(loss)(weights, obs, action, returns), carry[1])
        return ((weights + updates, *rest), moments), info

    def train(key):
        reset_key, key = jax.random.split(key)
        first = run(reset, envs=envs, reset_rng=jax.random.split(reset_key, 32))
        weights = jnp.zeros((*shapes.obs_shape, shapes.num_actions))
        start = (weights, first.env_state, first.obsv), adam.init(weights)
        return jax.lax.scan(update_step, start, jax.random.split(key, 40))[1]

    info = jax.device_get(jax.jit(jax.vmap(train))(jax.random.split(jax.random.PRNGKey(0), 2)))
    for returns, ended in zip(info["returned_episode_returns"], info["returned_episode"], strict=True):
        assert returns[:2][ended[:2]].mean() < 40 < 100 < returns[-8:][ended[-8:]].mean()
    log = {name: x[0].reshape(-1, 32) for name, x in info.items()}  # The first seed's, by step and instance.
    ends = np.maximum.accumulate(log["timestep"] * log["returned_episode"])
    equal(log["timestep"][:, 5], np.arange(40 * 64) + 1)
    equal(np.cumsum(log["returned_episode_lengths"] * log["returned_episode"], axis=0), ends)
    equal(log["returned_episode_returns"], log["returned_episode_lengths"])
    assert (np.diff(log["returned_episode_returns"], axis=0)[~log["returned_episode"][1:]] == 0).all()


def test_a_python_loop_over_a_normaliser_logs_raw_returns():
    _, log, _, make = added_lines("A CleanRL script")
    envs = run(make, args=types.SimpleNamespace(env_id="Pendulum-v1", num_envs=4, gamma=0.99)).envs
    logged, unchanged, paid = [], [], []
    envs.reset(seed=1)
    envs.action_space.seed(1)
    for _ in range(400):
        _, rewards, terminations, truncations, infos = envs.step(envs.action_space.sample())
        paid.append(rewards)
        run(log, infos=infos, terminations=terminations, truncations=truncations, log=lambda *row: logged.append(row))
        if "final_info" in infos:
            unchanged.extend(infos["final_info"]["episode"]["r"][infos["final_info"]["_episode"]])
    returns, lengths = np.transpose(logged)
    equal([lengths, unchanged], [[200] * 8, returns])
    assert returns.max() < -500
    assert np.sum(paid[:200], axis=0).min() > -100  # Normalised.


def test_a_loop_with_a_replay_buffer_gets_each_episodes_last_observation():
    make, _, keep, _ = added_lines("A CleanRL script")
    envs = run(make, args=types.SimpleNamespace(env_id="Pendulum-v1", num_envs=2)).envs
    envs.single_observation_space.dtype = np.float32  # Such scripts do this for their buffer.
    obs, _ = envs.reset(seed=1)
    for _ in range(200):
        before, (obs, _, _, truncations, infos) = obs, envs.step(np.zeros((2, 1), np.float32))
    successors = obs.copy()
    for i in np.flatnonzero(truncations):
        run(keep, real_next_obs=successors, infos=infos, idx=i)
    assert truncations.all()
    close(successors[:, 2], np.clip(before[:, 2] + 0.75 * before[:, 1], -8, 8))  # One step of gravity.
