"""Learn an ensemble of dynamics models from parallel rollouts, and solve Pendulum by planning in it.

The learned model is an Env whose weights are a field. New weights are new values of the same shapes, so the planner is
compiled once, however often the model is trained.
"""

import itertools

import jax
import jax.numpy as jnp
import optax

import jaxenv
from jaxenv.planning import CEM

NUM_MEMBERS, LAYER_SIZES = 4, (4, 32, 32, 4)  # From an observation and an action to the change and the reward.
INPUT_SCALE, OUTPUT_SCALE = (1.0, 1.0, 4.0, 2.0), (0.2, 0.2, 0.5, 5.0)
NUM_ENVS, NUM_STEPS, NUM_ROUNDS, UPDATES_A_ROUND = 16, 200, 2, 1500


def predict(layers, obs, action):
    x = jnp.concatenate([obs, action]) / jnp.array(INPUT_SCALE)
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


class LearnedPendulum(jaxenv.Env):
    """Its state is the observation. At each step, a member of the ensemble is drawn to predict the next."""

    ensemble: list  # Each array has a first axis over the members.

    max_episode_steps = NUM_STEPS
    observation_space = jaxenv.spaces.Box(-jnp.inf, jnp.inf, (3,))
    action_space = jaxenv.spaces.Box(-2, 2, (1,))

    def reset(self, key):
        _, obs = jaxenv.make("Pendulum-v1").reset(key)
        return obs, obs

    def step(self, key, state, action):
        member = jax.random.randint(key, (), 0, NUM_MEMBERS)
        outputs = predict(jax.tree.map(lambda x: x[member], self.ensemble), state, action) * jnp.array(OUTPUT_SCALE)
        obs = state + outputs[:3]
        return obs, jaxenv.TimeStep(obs=obs, reward=outputs[3], terminated=False)


def new_member(key):
    shapes = list(itertools.pairwise(LAYER_SIZES))
    keys = jax.random.split(key, len(shapes))
    return [(jax.random.normal(k, s) / s[0] ** 0.5, jnp.zeros(s[1])) for k, s in zip(keys, shapes, strict=True)]


@jax.jit
def fit(ensemble, data, key):
    """Train each member on minibatches of its own."""
    obs, action, next_obs, reward = (x.reshape(-1, *x.shape[2:]) for x in data)
    targets = jnp.column_stack([next_obs - obs, reward]) / jnp.array([OUTPUT_SCALE])
    adam = optax.adam(optax.cosine_decay_schedule(2e-2, UPDATES_A_ROUND))

    def loss(layers, key):
        rows = jax.random.randint(key, (128,), 0, len(obs))
        return ((jax.vmap(predict, (None, 0, 0))(layers, obs[rows], action[rows]) - targets[rows]) ** 2).mean()

    def update(learner, keys):
        ensemble, adam_state = learner
        losses, gradients = jax.vmap(jax.value_and_grad(loss))(ensemble, keys)
        changes, adam_state = adam.update(gradients, adam_state)
        return (optax.apply_updates(ensemble, changes), adam_state), losses.mean()

    keys = jax.random.split(key, (UPDATES_A_ROUND, NUM_MEMBERS))
    (ensemble, _), losses = jax.lax.scan(update, (ensemble, adam.init(ensemble)), keys)
    return ensemble, losses[-1]


@jax.jit
def plan_episodes(envs, planner, key):
    return jaxenv.rollout(envs, envs.reset(key)[0], planner, key, NUM_STEPS, carry=planner.initial_carry(NUM_ENVS))[1]


def main():
    jaxenv.configure()
    envs, keys = jaxenv.make_vec("Pendulum-v1", NUM_ENVS), iter(jax.random.split(jax.random.key(0), 100))
    model = LearnedPendulum(jax.vmap(new_member)(jax.random.split(next(keys), NUM_MEMBERS)))
    planner = CEM(model, horizon=20, num_candidates=64, num_rounds=2, noise=0.8, state_from_obs=lambda obs: obs)

    def random_policy(key, obs):
        return envs.action_space.sample(key, NUM_ENVS)

    _, traj = jaxenv.rollout(envs, envs.reset(next(keys))[0], random_policy, next(keys), NUM_STEPS)
    random_return, collected = traj.episode_return[-1].mean(), []
    for number in range(NUM_ROUNDS):
        collected.append((traj.obs, traj.action, traj.next_obs, traj.reward))
        data = jax.tree.map(lambda *parts: jnp.concatenate(parts), *collected)
        ensemble, loss = fit(planner.model.ensemble, data, next(keys))
        planner = planner.replace(model=model.replace(ensemble=ensemble))
        traj = plan_episodes(envs, planner, next(keys))
        print(f"Round {number + 1}: model loss {loss:.5f}, return {traj.episode_return[-1].mean():.1f}", flush=True)
    print(f"Planning in the learned model: {traj.episode_return[-1].mean():.1f}; random actions: {random_return:.1f}")


if __name__ == "__main__":
    main()
