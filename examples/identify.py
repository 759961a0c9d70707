"""Find a robot's masses, frictions and dampings from a log of its motion, by the derivatives of the physics.

The robot is a HalfCheetah in real MuJoCo, whose parameters are not those of its model file. It needs
`pip install "gymnasium[mujoco]"`.

python examples/identify.py [--noise 0.001]
"""

import argparse

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import scipy.optimize
from jax.flatten_util import ravel_pytree

import jaxenv

ENV_ID, NUM_STEPS = "HalfCheetah-v5", 512
FIRST_GUESS = {  # The model file's values. It has no friction in the joints, so that is a guess.
    "mass": np.array([6.25, 1.54, 1.59, 1.10, 1.44, 1.20, 0.88]),
    "ground friction": np.array([0.4]),
    "joint friction": np.full(6, 1.0),
    "damping": np.array([6.0, 4.5, 3.0, 4.5, 3.0, 1.5]),
}


def record(parameters, rng):
    """The robot's positions and velocities under random torques, and those torques."""
    robot = gymnasium.make(ENV_ID).unwrapped
    model = robot.model
    model.body_inertia[1:] *= (parameters["mass"] / model.body_mass[1:])[:, None]
    model.body_mass[1:] = parameters["mass"]
    model.geom_friction[:, 0] = parameters["ground friction"]
    model.dof_frictionloss[3:] = parameters["joint friction"]
    model.dof_damping[3:] = parameters["damping"]
    mujoco.mj_setConst(model, robot.data)

    robot.reset(seed=0)
    states, actions = [robot.state_vector()], rng.uniform(-1, 1, (NUM_STEPS, model.nu))
    for action in actions:
        robot.step(action)
        states.append(robot.state_vector())
    return *np.split(np.array(states), [model.nq], axis=1), actions


def with_parameters(env, parameters):
    """The env's fields have derivatives. The first three joints, which only place the torso, get no friction."""
    own = env.model_info.array
    return env.replace(
        mass_scale=parameters["mass"] / own("body_mass")[1:],  # It scales the inertia too.
        friction_scale=parameters["ground friction"][0] / own("geom_friction")[0, 0],
        dof_frictionloss=jnp.pad(parameters["joint friction"], (3, 0)),
        dof_damping=jnp.pad(parameters["damping"], (3, 0)),
    )


def identify(qpos, qvel, actions):
    env = jaxenv.make(ENV_ID)
    guess, unravel = ravel_pytree(FIRST_GUESS)

    def errors(logs):
        """Each step is predicted from the state measured before it. Over many steps, contacts would make it chaotic."""
        model = with_parameters(env, unravel(guess * jnp.exp(logs)))
        after = jax.vmap(lambda q, v, a: model.simulate(model.state_at(q, v), a))(qpos[:-1], qvel[:-1], actions)
        return jnp.ravel(after.qvel - qvel[1:])

    def for_scipy(function):
        compiled = jax.jit(function)
        return lambda logs: np.array(compiled(logs), float)

    # Cauchy's loss keeps a few mistimed impacts from deciding the fit.
    start, jacobian = np.zeros(len(guess)), for_scipy(jax.jacfwd(errors))
    fit = scipy.optimize.least_squares(for_scipy(errors), start, jacobian, loss="cauchy", f_scale=0.1)
    print(f"The fit took {fit.njev} Jacobians.")
    return unravel(guess * np.exp(fit.x))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--noise", type=float, default=0.0, help="of positions; that of velocities is ten times it")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    jaxenv.configure()

    rng = np.random.default_rng(arguments.seed)
    truth = {name: guess * np.exp(rng.uniform(-0.5, 0.5, len(guess))) for name, guess in FIRST_GUESS.items()}
    qpos, qvel, actions = record(truth, rng)
    found = identify(rng.normal(qpos, arguments.noise), rng.normal(qvel, 10 * arguments.noise), actions)

    print(f"{'':16}{'guessed':>9}{'found':>9}{'true':>9}")
    for name in truth:
        for row in zip(FIRST_GUESS[name], found[name], truth[name], strict=True):
            print(f"{name:16}" + "".join(f"{value:9.4f}" for value in row))
    before, after = (max(np.abs(each[name] / truth[name] - 1).max() for name in truth) for each in (FIRST_GUESS, found))
    print(f"The worst error fell from {before:.1%} to {after:.4%}")


if __name__ == "__main__":
    main()
