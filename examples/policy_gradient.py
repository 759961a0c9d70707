"""Plain policy gradient, with reward-to-go and a learned baseline, on large batches.

    python policy_gradient.py CartPole-v1 --batch-steps 10000
    python policy_gradient.py LunarLander-v3 --compare     # Then again on one Gymnasium env, with both times.
    python policy_gradient.py HalfCheetah-v5

Only the collecting of a batch differs between the two. The learning is the same jitted function.
"""

import argparse
import functools
import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxenv

NUM_ENVS = 64
DISCOUNT = {"HalfCheetah-v5": 0.95}  # Otherwise 0.99.
BASELINE_UPDATES = 10  # For each batch, each on a tenth of it.
ADAM = optax.adam(1e-2)


def new_layers(rng, *sizes):
    layers = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in itertools.pairwise(sizes)]
    layers[-1][0][:] *= 0.01
    return jax.tree.map(lambda x: x.astype(np.float32), layers)


def mlp(layers, x, tanh=jnp.tanh):
    for weights, bias in layers[:-1]:
        x = tanh(x @ weights + bias[None])
    return x @ layers[-1][0] + layers[-1][1][None]


def new_learner(envs):
    """The actor has a `log_std` if its actions are continuous."""
    rng, (inputs,), space = np.random.default_rng(0), envs.observation_space.shape, envs.action_space
    actor = {"layers": new_layers(rng, inputs, 32, 32, space.shape[0] if space.shape else space.n)}
    if space.shape:
        actor["log_std"] = np.full((1, *space.shape), -0.5, np.float32)
    baseline = new_layers(rng, inputs, 32, 32, 1)
    return (actor, ADAM.init(actor)), (baseline, ADAM.init(baseline))


def act(actor, key, obs):
    outputs = mlp(actor["layers"], obs)
    if "log_std" in actor:
        return outputs + jnp.exp(actor["log_std"]) * jax.random.normal(key, outputs.shape)
    return jax.random.categorical(key, outputs)


def log_probability(actor, obs, action):
    outputs = mlp(actor["layers"], obs)
    if "log_std" in actor:
        return jax.scipy.stats.norm.logpdf(action, outputs, jnp.exp(actor["log_std"])).sum(axis=1)
    return (jax.nn.log_softmax(outputs) * jax.nn.one_hot(action, outputs.shape[1])).sum(axis=1)


def descend(part, loss):
    weights, adam = part
    updates, adam = ADAM.update(jax.grad(loss)(weights), adam)
    return optax.apply_updates(weights, updates), adam


def learn(learner, batch, discount):
    """`batch` has the shape [steps, instances]. The baseline stands in for the rest of an episode that was cut."""
    actor, baseline = learner
    obs, action, next_obs = (batch[name].reshape(-1, *batch[name].shape[2:]) for name in ("obs", "action", "next_obs"))
    after_cut = jnp.where(batch["terminated"], 0, mlp(baseline[0], next_obs).reshape(batch["reward"].shape))

    def step_back(later, row):
        reward, done, after_cut = row
        to_go = (1 - discount) * reward + discount * jnp.where(done, after_cut, later)  # In reward a step.
        return to_go, to_go

    to_go = jax.lax.scan(step_back, after_cut[-1], (batch["reward"], batch["done"], after_cut), reverse=True)[1].ravel()
    advantage = jax.nn.standardize(to_go - mlp(baseline[0], obs)[:, 0])
    actor = descend(actor, lambda weights: -(log_probability(weights, obs, action) * advantage).mean())

    def fit(baseline, part):
        return descend(baseline, lambda weights: ((mlp(weights, part[0])[:, 0] - part[1]) ** 2).mean()), None

    rows = np.arange(len(obs) // BASELINE_UPDATES * BASELINE_UPDATES).reshape(-1, BASELINE_UPDATES).T
    baseline, _ = jax.lax.scan(fit, baseline, (obs[rows], to_go[rows]))
    return (actor, baseline), jnp.mean(batch["episode_return"], where=batch["done"])


FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "done", "episode_return")


def jaxenv_batches(envs, batch_steps):
    """A function from the actor to the next batch."""

    @jax.jit
    def collect(actor, state, key):
        key, policy_key = jax.random.split(key)
        state, traj = jaxenv.rollout(
            envs, state, functools.partial(act, actor), policy_key, -(-batch_steps // NUM_ENVS)
        )
        return (state, key), {name: getattr(traj, name) for name in FIELDS}

    carry = envs.reset(jax.random.key(0))[0], jax.random.key(1)

    def next_batch(actor):
        nonlocal carry
        carry, batch = collect(actor, *carry)
        return batch

    return next_batch


def gymnasium_batches(env_id, batch_steps):
    """The same from one Gymnasium env, with the policy in NumPy and its noise drawn in advance."""
    import gymnasium

    env, rng, total = gymnasium.make(env_id, disable_env_checker=True), np.random.default_rng(0), 0.0
    obs, _ = env.reset(seed=0)

    def next_batch(actor):
        nonlocal obs, total
        actor, rows = jax.device_get(actor), []
        continuous, shape = "log_std" in actor, (batch_steps, len(actor["layers"][-1][1]))
        for noise in np.exp(actor["log_std"]) * rng.normal(size=shape) if continuous else rng.gumbel(size=shape):
            noisy = mlp(actor["layers"], obs.astype(np.float32), np.tanh)[0] + noise
            action = noisy if continuous else int(noisy.argmax())
            next_obs, reward, terminated, truncated, _ = env.step(action)
            total += reward
            rows.append((obs, action, reward, next_obs, terminated, terminated or truncated, total))
            obs, total = (env.reset()[0], 0.0) if terminated or truncated else (next_obs, total)
        return {name: np.array(column)[:, None] for name, column in zip(FIELDS, zip(*rows, strict=True), strict=True)}

    return next_batch


def train(name, learner, next_batch, discount, iterations):
    began, update, latest = time.perf_counter(), jax.jit(learn), np.nan
    for iteration in range(1, iterations + 1):
        learner, mean_return = update(learner, next_batch(learner[0][0]), discount)
        latest = latest if np.isnan(mean_return) else float(mean_return)  # NaN if no episode ended.
        if iteration % 10 == 0:
            print(f"{name}, iteration {iteration}: return {latest:.1f}", flush=True)
    return f"{name}: return {latest:.1f} in {time.perf_counter() - began:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("env", nargs="?", default="CartPole-v1")
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--batch-steps", type=int, default=50_000)
    parser.add_argument("--compare", action="store_true", help="also train on one Gymnasium env")
    arguments = parser.parse_args()

    jaxenv.configure()
    envs = jaxenv.make_vec(arguments.env, NUM_ENVS)
    settings = DISCOUNT.get(arguments.env, 0.99), arguments.iterations
    results = [train("jaxenv", new_learner(envs), jaxenv_batches(envs, arguments.batch_steps), *settings)]
    if arguments.compare:
        batches = gymnasium_batches(arguments.env, arguments.batch_steps)
        results.append(train("Gymnasium", new_learner(envs), batches, *settings))
    print("; ".join(results))


if __name__ == "__main__":
    main()
