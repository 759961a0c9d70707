"""Steps a second beside gymnax, on one device each. Needs gymnax, which needs jax<0.12.

Both sides run in the same loop, draw their random actions with the same function, and reset with fresh draws.
`jaxenv.configure()` is not called, so XLA has its default options.
"""

import gymnax
import jax
from common import CLASSIC_CONTROL, NUM_ENVS, print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import Stopwatch, random_play


def gymnax_play(env_id: str, action_space: jaxenv.spaces.Space) -> Stopwatch:
    env, parameters = gymnax.make(env_id)

    def step(key: jax.Array, state: object) -> tuple[object, object]:
        action_key, step_key = jax.random.split(key)
        keys, actions = jax.random.split(step_key, NUM_ENVS), action_space.sample(action_key, NUM_ENVS)
        obs, state, reward, terminated, truncated, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, parameters
        )
        return state, (obs, reward, terminated | truncated)

    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), NUM_ENVS), parameters)
    state, _ = step(jax.random.key(1), state)  # Its first step changes the state's weak types.
    return Stopwatch(step, state, NUM_ENVS)


def main() -> None:
    print_heading(["Env", "jaxenv", "gymnax", "Ratio"], ["gymnax"])
    for env_id in CLASSIC_CONTROL:
        envs = jaxenv.make_vec(env_id, NUM_ENVS)
        contestants = {"ours": random_play(envs).rate, "theirs": gymnax_play(env_id, envs.action_space).rate}
        ours, theirs = race(contestants, rounds=9).values()
        print_row(env_id, short(ours), short(theirs), f"{ours / theirs:.1f}")


if __name__ == "__main__":
    main()
