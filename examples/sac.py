"""Soft actor-critic (Haarnoja et al., 2018) on many instances, for any task with continuous actions.

Steps are cheap here and gradients are not. So, in the manner of FastTD3 and FlashSAC, it collects a great deal of data,
keeps it on the device, and learns from it in few, large batches, with n-step returns and normalised inputs.

python examples/sac.py dm_control/walker-walk-v0 --gymnasium
"""

import argparse
import contextlib
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState

import jaxenv
from jaxenv import spaces, wrappers

LARGEST_OBSERVATION = 2048
NUM_EPISODES = 32  # In a score.
LONGEST_EPISODE = 1000  # In a score, if the task has no time limit.


def setting(default, meaning):
    return dataclasses.field(default=default, metadata={"help": meaning})


@dataclasses.dataclass(frozen=True)
class Config:
    total_steps: int = setting(8_000_000, "steps of all instances together, rounded up to whole iterations")
    num_envs: int = setting(256, "instances")
    num_steps: int = setting(16, "steps of each instance in an iteration")
    num_updates: int = setting(8, "updates of the actor in an iteration; the critics get twice as many")
    batch_size: int = setting(1024, "transitions in an update")
    buffer_size: int = setting(1_000_000, "transitions that are kept, rounded up to whole iterations")
    n_step: int = setting(3, "rewards in a target")
    gamma: float = setting(0.99, "the discount")
    width: int = setting(128, "units in each of the two hidden layers")
    num_critics: int = setting(1, "critics, of which the lowest counts")
    learning_rate: float = setting(3e-3, "Adam's first step size, which falls to zero")
    tau: float = setting(0.1, "how far the target critics move towards the critics in an update")
    target_std: float = setting(0.12, "the policy keeps the entropy of a normal with this deviation")

    def __post_init__(self):
        for name, value in vars(self).items():
            most = {"gamma": 1, "tau": 1, "target_std": 0.45, "n_step": self.num_steps}.get(name, 2**31 - 1)
            if not 0 < value <= most:
                raise ValueError(f"{name} must be above 0 and at most {most}, but got {value}.")


# The envs: a vector in, and a vector out.


class UnitActions(wrappers.Wrapper):
    """Take a vector from -1 to 1, and stretch it over the part of the task's Box that is within `max_action`."""

    max_action: float = jaxenv.field(default=math.inf, static=True)

    uses_keys = False

    def __check_init__(self):
        box = self.envs.action_space
        if not isinstance(box, spaces.Box) or not jnp.issubdtype(box.dtype, jnp.floating):
            raise ValueError(f"SAC needs a Box of floats, but the actions are {box}. Use `jaxenv train`, or pqn.py.")
        low, high = self.bounds()
        if not (self.max_action > 0 and np.isfinite([low, high]).all() and (low <= high).all()):
            raise ValueError(f"SAC needs a finite range within the actions' {box}. Give its size with --max-action.")

    def bounds(self):
        box = self.envs.action_space
        return np.maximum(box.low, -self.max_action), np.minimum(box.high, self.max_action)

    @property
    def action_space(self):
        return spaces.Box(-1, 1, (self.envs.action_space.low.size,))

    def on_action(self, key, memory, action):
        low, high = self.bounds()
        share = (action.reshape(low.shape) + 1) / 2
        return memory, jnp.clip((1 - share) * low + share * high, low, high).astype(self.envs.action_space.dtype)


def without_privileged_state(obs):
    """A robot's policy must do without what only a simulator knows."""
    return {name: part for name, part in obs.items() if name != "privileged_state"}


def prepared(envs, max_action=math.inf):
    if envs.num_agents is not None:
        raise ValueError("SAC trains one agent. To share a policy, wrap the envs in wrappers.AgentsAsInstances.")
    envs = UnitActions(envs, max_action)
    if isinstance(envs.observation_space, spaces.Dict) and "privileged_state" in envs.observation_space.order:
        envs = wrappers.TransformObservation(envs, without_privileged_state)
    envs = wrappers.FlattenObservation(envs, sort_keys=True)  # Gymnasium sorts dm_control's keys.
    if (size := envs.observation_space.shape[0]) > LARGEST_OBSERVATION:
        raise ValueError(
            f"SAC takes up to {LARGEST_OBSERVATION:,} observed numbers, but got {size:,}. For pictures, use "
            "`jaxenv train`."
        )
    return envs


# The replay buffer.


class Transition(NamedTuple):
    """Up to n steps of one episode. The target of Q(obs, action) is reward + discount * V(next_obs)."""

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_obs: jax.Array
    trusted: jax.Array  # False if the simulation failed in one of the steps.


def n_step_transitions(traj, n, gamma):
    """One for each step of a rollout. A window is cut short where its episode or the rollout ends."""
    trusted = traj.status == jaxenv.Status.OK
    # A time limit ends the window but not the future: next_obs is then the episode's final_obs, and keeps its value.
    discount = jnp.where(traj.terminated, 0, gamma)
    window = step = Transition(
        traj.obs, traj.action, jnp.where(trusted, traj.reward, 0), discount, traj.next_obs, trusted
    )
    goes_on = (~traj.done).at[-1].set(False)
    for _ in range(n - 1):  # A window is its first step, and then the window that starts one step later.
        later = jax.tree.map(lambda x: jnp.roll(x, -1, axis=0), window)
        window = step._replace(
            reward=jnp.where(goes_on, step.reward + gamma * later.reward, step.reward),
            discount=jnp.where(goes_on, gamma * later.discount, step.discount),
            next_obs=jnp.where(goes_on[..., None], later.next_obs, step.next_obs),
            trusted=jnp.where(goes_on, later.trusted, step.trusted),
        )
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), window)


class Buffer(NamedTuple):
    """A ring with a slot for each rollout. It holds finished windows, so none can join its newest and oldest steps."""

    slots: Transition
    num_added: jax.Array

    @staticmethod
    def empty(rollout, num_slots):
        return Buffer(jax.tree.map(lambda x: jnp.zeros((num_slots, *x.shape), x.dtype), rollout), jnp.int32(0))

    def add(self, rollout):
        slot = self.num_added % len(self.slots.reward)
        return Buffer(jax.tree.map(lambda old, new: old.at[slot].set(new), self.slots, rollout), self.num_added + 1)

    def sample(self, key, batch_size):
        num_slots, slot_size = self.slots.reward.shape
        rows = jax.random.randint(key, (batch_size,), 0, jnp.minimum(self.num_added, num_slots) * slot_size)
        return jax.tree.map(lambda x: x[rows // slot_size, rows % slot_size], self.slots)


class Moments(NamedTuple):
    """Running statistics. The buffer holds raw values, so that old and new ones are normalised alike."""

    mean: jax.Array
    variance: jax.Array

    def updated(self, batch, share):
        shift = batch.mean(axis=0) - self.mean
        variance = (1 - share) * self.variance + share * batch.var(axis=0) + share * (1 - share) * shift**2
        return Moments(self.mean + share * shift, variance)

    def standardize(self, batch):
        return jnp.clip((batch - self.mean[None]) * jax.lax.rsqrt(self.variance[None] + 1e-6), -10, 10)


# The networks, and their updates.


class Actor(nn.Module):
    width: int
    action_size: int

    @nn.compact
    def __call__(self, obs, key=None):
        """Normal draws squashed by tanh, and their log-densities. Without a key, the draws are the means."""
        self.param("log_temperature", lambda _: jnp.log(jnp.float32(0.01)))  # The price of entropy is learned too.
        x = nn.relu(nn.Dense(self.width)(obs))
        x = nn.relu(nn.Dense(self.width)(x))
        mean, spread = jnp.split(nn.Dense(2 * self.action_size, kernel_init=nn.initializers.zeros)(x), 2, axis=1)
        log_std = -5 + 6 * nn.sigmoid(spread + 1)  # From -5 to 1, and -0.6 at first.
        noise = jnp.zeros_like(mean) if key is None else jax.random.normal(key, mean.shape)
        draw = mean + jnp.exp(log_std) * noise
        log_slope = 2 * (jnp.log(2) - draw - nn.softplus(-2 * draw))  # Of tanh, in a form that cannot overflow.
        return jnp.tanh(draw), (jax.scipy.stats.norm.logpdf(noise) - log_std - log_slope).sum(axis=1)


class Critics(nn.Module):
    width: int
    count: int

    @nn.compact
    def __call__(self, obs, action):
        """A row of Q for each critic. The layer norm keeps Q from running away on actions that were never tried."""
        values = []
        for _ in range(self.count):
            x = nn.relu(nn.Dense(self.width)(jnp.hstack([obs, action])))
            x = nn.relu(nn.LayerNorm()(nn.Dense(self.width)(x)))
            values.append(nn.Dense(1)(x)[:, 0])
        return jnp.stack(values)


class Agent(NamedTuple):
    actor: TrainState
    critics: TrainState
    target_critics: Any
    obs_moments: Moments
    reward_moments: Moments


def new_agent(envs, config, num_iterations, key):
    def with_adam(network, weights, updates_an_iteration):
        step_size = optax.linear_schedule(config.learning_rate, 0, num_iterations * updates_an_iteration)
        return TrainState.create(apply_fn=network.apply, params=weights, tx=optax.adam(step_size))

    obs, action = jnp.zeros((1, *envs.observation_space.shape)), jnp.zeros((1, *envs.action_space.shape))
    actor, critics = Actor(config.width, action.size), Critics(config.width, config.num_critics)
    actor_key, critics_key = jax.random.split(key)
    actor_weights, critic_weights = actor.init(actor_key, obs), critics.init(critics_key, obs, action)
    return Agent(
        actor=with_adam(actor, actor_weights, config.num_updates),
        critics=with_adam(critics, critic_weights, 2 * config.num_updates),
        target_critics=critic_weights,
        obs_moments=Moments(jnp.zeros(obs.size), jnp.ones(obs.size)),
        reward_moments=Moments(jnp.zeros(()), jnp.ones(())),
    )


def log_temperature(actor_weights):
    return actor_weights["params"]["log_temperature"]


def act(agent, key, obs):
    """The policy. With None for the key, it does not explore."""
    return agent.actor.apply_fn(agent.actor.params, agent.obs_moments.standardize(obs), key)[0]


def normalized(agent, batch, config):
    """A step's reward becomes about 0.1 in size, so that one step size suits every task."""
    mean, variance = agent.reward_moments
    reward = batch.reward * 0.1 * config.n_step * jax.lax.rsqrt(mean**2 + variance + 1e-8)
    standardize = agent.obs_moments.standardize
    return batch._replace(obs=standardize(batch.obs), reward=reward, next_obs=standardize(batch.next_obs))


def targets(agent, batch, key):
    next_action, log_prob = agent.actor.apply_fn(agent.actor.params, batch.next_obs, key)
    next_q = agent.critics.apply_fn(agent.target_critics, batch.next_obs, next_action).min(axis=0)
    return batch.reward + batch.discount * (next_q - jnp.exp(log_temperature(agent.actor.params)) * log_prob)


def update_critics(agent, batch, key, config):
    def loss(weights):
        errors = agent.critics.apply_fn(weights, batch.obs, batch.action) - targets(agent, batch, key)[None]
        return (batch.trusted[None] * errors**2).mean()

    critics = agent.critics.apply_gradients(grads=jax.grad(loss)(agent.critics.params))
    target_critics = optax.incremental_update(critics.params, agent.target_critics, config.tau)
    return agent._replace(critics=critics, target_critics=target_critics)


def update_actor(agent, batch, key, config):
    target_entropy = batch.action.shape[1] * math.log(config.target_std * math.sqrt(2 * math.pi * math.e))
    temperature = jnp.exp(log_temperature(agent.actor.params))

    def loss(weights):
        action, log_prob = agent.actor.apply_fn(weights, batch.obs, key)
        q = agent.critics.apply_fn(agent.critics.params, batch.obs, action).min(axis=0)
        spare_entropy = jax.lax.stop_gradient(-log_prob.mean() - target_entropy)
        return (temperature * log_prob - q).mean() + log_temperature(weights) * spare_entropy

    return agent._replace(actor=agent.actor.apply_gradients(grads=jax.grad(loss)(agent.actor.params)))


# Training.


def collect(envs, config, agent, env_state, key):
    env_state, traj = jaxenv.rollout(envs, env_state, functools.partial(act, agent), key, config.num_steps)
    return env_state, n_step_transitions(traj, config.n_step, config.gamma)


def learn(config, agent, buffer, key):
    def update(agent, key):
        *critic_keys, actor_key = jax.random.split(key, 3)
        for batch_key, target_key in map(jax.random.split, critic_keys):
            batch = normalized(agent, buffer.sample(batch_key, config.batch_size), config)
            agent = update_critics(agent, batch, target_key, config)
        return update_actor(agent, batch, actor_key, config), None

    return jax.lax.scan(update, agent, jax.random.split(key, config.num_updates))[0]


def train(envs, config, key):
    """Train on `prepared` envs. Yields the steps so far and the agent, after each tenth of the run."""

    @functools.partial(jax.jit, donate_argnames="buffer")  # Or each call would copy the buffer.
    def iterate(agent, env_state, buffer, key):
        act_key, learn_key = jax.random.split(key)
        env_state, new = collect(envs, config, agent, env_state, act_key)
        buffer = buffer.add(new)
        agent = agent._replace(
            obs_moments=agent.obs_moments.updated(new.obs, 1 / buffer.num_added),
            reward_moments=agent.reward_moments.updated(new.reward, 1 / buffer.num_added),
        )
        return learn(config, agent, buffer, learn_key), env_state, buffer

    rollout_size = envs.num_envs * config.num_steps
    num_iterations = math.ceil(config.total_steps / rollout_size)
    agent_key, reset_key, train_key = jax.random.split(key, 3)
    agent = jax.jit(lambda key: new_agent(envs, config, num_iterations, key))(agent_key)
    env_state, _ = envs.reset(reset_key)
    _, rollout = jax.eval_shape(functools.partial(collect, envs, config), agent, env_state, train_key)
    buffer = Buffer.empty(rollout, min(num_iterations, math.ceil(config.buffer_size / rollout_size)))
    for i in range(1, num_iterations + 1):
        agent, env_state, buffer = iterate(agent, env_state, buffer, jax.random.fold_in(train_key, i))
        if 10 * i % num_iterations < 10:
            yield i * rollout_size, agent


@jax.jit
def evaluate(envs, agent, key):
    max_steps = None if envs.max_episode_steps else LONGEST_EPISODE
    return jaxenv.evaluate(envs, lambda _, obs: act(agent, None, obs), key, NUM_EPISODES, max_steps=max_steps)


def summary(result):
    text = f"{result.returns.mean():.1f} +/- {result.returns.std(ddof=1) / NUM_EPISODES**0.5:.1f}"
    failures = sorted({jaxenv.Status(status).name for status in result.status.tolist() if status})
    return f"{text} (some episodes ended with {', '.join(failures)})" if failures else text


def parser():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("env_id", nargs="?", default="Pendulum-v1", help="gymnasium:ID goes through the bridge")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--gymnasium", action="store_true", help="score the best policy in the original too, if there is one"
    )
    parser.add_argument("--max-action", type=float, default=math.inf, help="a bound for actions that have none")
    for field in dataclasses.fields(Config):
        meaning = f"{field.metadata['help']} (default: {field.default})"
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=field.type, default=field.default, help=meaning)
    return parser


def main():
    options = parser().parse_args()
    jaxenv.configure()
    with contextlib.ExitStack() as cleanup:

        def make(env_id, num_envs):
            maker = jaxenv.from_gym if env_id.startswith("gymnasium:") else jaxenv.make_vec
            return prepared(cleanup.enter_context(maker(env_id, num_envs)), options.max_action)

        try:
            config = Config(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Config)})
            envs, test_envs = make(options.env_id, config.num_envs), make(options.env_id, NUM_EPISODES)
            originals = make(f"gymnasium:{options.env_id.removeprefix('gymnasium:')}", 4) if options.gymnasium else None
        except ValueError as error:
            raise SystemExit(error) from None
        train_key, test_key, final_key = jax.random.split(jax.random.key(options.seed), 3)
        best, best_return = None, -math.inf  # Where a fall ends the episode, the last policy is often not the best.
        for steps, agent in train(envs, config, train_key):
            result = evaluate(test_envs, agent, test_key)
            print(f"Return after {steps:,} steps: {summary(result)}", flush=True)
            if result.returns.mean() > best_return:
                best, best_return = agent, result.returns.mean()
        if best is None:
            raise SystemExit("No policy got a score. jaxenv.Status explains how the episodes ended.")
        print(f"The best of those, on new episodes: {summary(evaluate(test_envs, best, final_key))}", flush=True)
        if originals is not None:
            print(f"The same policy in Gymnasium: {summary(evaluate(originals, best, final_key))}")


if __name__ == "__main__":
    main()
