"""Learn the code of a combination lock, with each instance's next level set by its last result.

A guess opens a lock of 24 digits once in 4**24 tries. So an instance starts one digit from the end, gets one more
after a success, and one fewer after a failure. The levels are arrays in the scan's carry, so all of it compiles once.

python examples/curriculum.py
"""

import jax
import jax.numpy as jnp
import numpy as np

import jaxenv

NUM_DIGITS, NUM_SYMBOLS, NUM_ENVS, NUM_STEPS = 24, 4, 64, 2000
CODE = np.random.default_rng(0).integers(NUM_SYMBOLS, size=NUM_DIGITS)
EXPLORATION, DISCOUNT = 0.02, 0.95


class Lock(jaxenv.Env):
    """Observes how many digits are in place. A wrong one ends the episode, and the last right one pays 1."""

    level: int = jaxenv.field(default=NUM_DIGITS, static=False)  # How many digits are left to enter at the start.

    observation_space = jaxenv.spaces.Discrete(NUM_DIGITS + 1)
    action_space = jaxenv.spaces.Discrete(NUM_SYMBOLS)

    def reset(self, key):
        position = jnp.int32(NUM_DIGITS - self.level)
        return position, position

    def step(self, key, position, action):
        is_right = action == jnp.asarray(CODE)[position]
        position += is_right
        is_open = position == NUM_DIGITS
        return position, jaxenv.TimeStep(obs=position, reward=1.0 * is_open, terminated=is_open | ~is_right)


def locks(levels):
    return jaxenv.vectorize(Lock(), NUM_ENVS, per_env={"level": levels})


def explore(key, values):
    """The best action for each row, with ties broken at random, and now and then any action."""
    tie_key, coin_key, action_key = jax.random.split(key, 3)
    best = (values + 1e-6 * jax.random.uniform(tie_key, values.shape)).argmax(axis=1)
    anything = Lock.action_space.sample(action_key, NUM_ENVS)
    return jnp.where(jax.random.bernoulli(coin_key, EXPLORATION, (NUM_ENVS,)), anything, best)


@jax.jit
def learn(key, easiest):
    """Q-learning with one table for all instances, whose levels stay between `easiest` and the whole lock."""

    def step(carry, key):
        table, levels, state, obs = carry
        actions = explore(key, table[obs])
        state, ts = locks(levels).step(state, actions)
        table = table.at[obs, actions].max(ts.reward + DISCOUNT * ~ts.terminated * table[ts.final_obs].max(axis=1))

        levels = jnp.clip(levels + ts.done * jnp.where(ts.reward > 0, 1, -1), easiest, NUM_DIGITS)
        # The step has begun the next episode at the old level, so it is begun again at the new one.
        state, obs = locks(levels).reset_where(state, ts.done)
        return (table, levels, state, obs), levels.mean()

    reset_key, play_key = jax.random.split(key)
    levels = jnp.full(NUM_ENVS, easiest, jnp.int32)
    start = (jnp.zeros((NUM_DIGITS + 1, NUM_SYMBOLS)), levels, *locks(levels).reset(reset_key))
    (table, *_), mean_levels = jax.lax.scan(step, start, jax.random.split(play_key, NUM_STEPS))
    return table, mean_levels


def share_opened(table):
    envs = jaxenv.vectorize(Lock(), 1)
    return jaxenv.evaluate(envs, lambda key, obs: table[obs].argmax(axis=1), jax.random.key(1), 10).returns.mean()


def main():
    jaxenv.configure()
    table, mean_levels = learn(jax.random.key(0), easiest=1)
    for step in range(0, NUM_STEPS, NUM_STEPS // 8):
        print(f"Step {step:4}: mean level {mean_levels[step]:4.1f}")
    plain_table, _ = learn(jax.random.key(0), easiest=NUM_DIGITS)
    print(f"Whole locks opened: {share_opened(table):.2f} with the curriculum, {share_opened(plain_table):.2f} without")


if __name__ == "__main__":
    main()
