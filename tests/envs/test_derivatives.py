"""The derivatives of the MuJoCo engine, against central differences of MuJoCo in float64."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from jaxenv.mujoco import MujocoState, load_model
from tests.envs.derivative_cases import CASES, posed
from tests.envs.real_derivatives import Differences, as_in_float32, of_a_gymnasium_task, our_jacobian
from tests.envs.real_mujoco import PLANAR_IDS
from tests.envs.small_models import FRAME_SKIP
from tests.envs.symmetric_poses import assets_for, geom_of
from tests.envs.test_scenes import FLOOR, world
from tests.envs.test_spatial_models import Own
from tests.helpers import close, equal, slow_but


def prepared(name):
    case = CASES[name]
    m = case.model()
    env, states = Own(xml_file=load_model(m), frame_skip=FRAME_SKIP, readings=case.readings), case.states(m)
    return env, m, as_in_float32(states), case.fields


def assert_right(name, mode):
    case, arguments = CASES[name], prepared(name)
    with jax.enable_x64(True):
        differences, ours = case.differences(*arguments, case.step), our_jacobian(*arguments, mode)
    assert differences.is_smooth.mean() >= 0.75
    errors = np.max(list(differences.errors(ours).values()), axis=0)
    assert errors.max() < case.tolerance


@pytest.mark.parametrize("name", slow_but(CASES, ["still"]))
def test_reverse_mode(name):
    assert_right(name, jax.jacrev)


@pytest.mark.parametrize("name", ["still-early", "rolling", "field-ball"])
@pytest.mark.slow
def test_forward_mode(name):
    assert_right(name, jax.jacfwd)


@pytest.mark.parametrize("name", ["still-early", "still-early-elliptic", "rolling", "connect"])
@pytest.mark.slow
def test_a_small_model_in_float32(name):
    arguments = prepared(name)
    assert np.median(Differences(*arguments).whole_errors(our_jacobian(*arguments))) < 1e-5


@pytest.mark.parametrize("env_id", slow_but([*PLANAR_IDS, "Ant-v5", "Humanoid-v5"], ["InvertedPendulum-v5"]))
def test_a_task_in_float32(env_id):
    arguments = of_a_gymnasium_task(env_id, 16 if env_id == "Humanoid-v5" else 128)
    errors = Differences(*arguments).whole_errors(our_jacobian(*arguments))
    assert np.median(errors) < 1e-5
    assert np.quantile(errors, 0.9) < 1e-3


@pytest.mark.parametrize("whole_steps", [8, 1])
@pytest.mark.slow
@pytest.mark.usefixtures("no_compile_cache")
def test_the_last_turn_of_a_solve_has_the_derivative_of_all(monkeypatch, whole_steps):
    """That is what `settle` promises. Forward mode follows every turn, and with one whole step they have searches."""
    monkeypatch.setattr("jaxenv.physics.mujoco.constraint.newton._WHOLE_STEPS", whole_steps)
    jax.clear_caches()
    env, m, states, _ = prepared("scales")
    with jax.enable_x64(True):
        forward, reverse = (our_jacobian(env, m, states, mode=mode) for mode in (jax.jacfwd, jax.jacrev))
        alone = our_jacobian(env, m, jax.tree.map(lambda x: x[[5] * len(x)], states))
    jax.clear_caches()
    for key, block in reverse.items():
        close(block, forward[key], 1e-6 if key[1] == "ctrl" else 1e-9)  # The controls are in float32.
        close(block[5], alone[key][0], 1e-9)  # The others make it take more turns.


STACKS = {  # What lies exactly level on what, and at which height.
    "box-on-box": ("slab", "block", 0.05 + 0.09375),
    "ball-on-cap": ("disc", "ball", 0.1 + 0.1),
    "cap-on-box": ("slab", "disc", 0.05 + 0.1),
    "mesh-on-box": ("slab", "drum", 0.05 + 0.05),
    "cap-on-floor": ("floor", "disc", 0.1),
}


@pytest.mark.parametrize("name", STACKS)
@pytest.mark.slow
def test_a_stack_at_rest_in_float32(name):
    """A tilt or a shift may change MuJoCo's contact points, so only some slopes can be compared. All must be finite."""
    lower, upper, height = STACKS[name]
    bodies = f'{geom_of(lower)}<body pos="0 0 {height - 1e-4}"><freejoint/>{geom_of(upper)}</body>'
    m = world(bodies, rest=assets_for(upper))
    env, states = Own(xml_file=load_model(m), readings=()), posed(m, [m.qpos0], speed=0)
    ours, theirs = our_jacobian(env, m, states), Differences(env, m, states).blocks
    assert all(np.isfinite(block).all() for block in ours.values())
    close(ours["qvel", "qpos"][0, 2, :3], [0, 0, theirs["qvel", "qpos"][0, 2, 2]], 1e-2)
    close(ours["qvel", "qvel"][0, :3, :3], theirs["qvel", "qvel"][0, :3, :3], 1e-2)


def _ball(surface=""):
    return world(f'{FLOOR}<body><joint type="slide"/><geom size=".1" condim="1" priority="1" {surface}/></body>')


def test_a_soft_derivative_is_that_of_a_contact_whose_impedance_stays_as_it_is():
    depth, impedance = 0.00025, 0.9 + 0.05 * 2 * 0.25**2  # On the default curve.
    stiffness, damping = (impedance / (0.95 * 0.02)) ** 2, 2 * impedance / (0.95 * 0.02)
    level = _ball(f'solimp="{impedance} {impedance}" solref="{-stiffness} {-damping}"')
    states = {"qpos": np.array([[0.1 - depth]]), "qvel": np.array([[-0.3]]), "ctrl": np.zeros((1, 0))}
    exact = Own(xml_file=load_model(m := _ball()), readings=())
    soft = exact.replace(soft_derivatives=True)
    for env, theirs in ((exact, m), (soft, level)):
        close(
            our_jacobian(env, m, states)["qvel", "qpos"], Differences(env, theirs, states).blocks["qvel", "qpos"], 1e-3
        )
    assert our_jacobian(exact, m, states)["qvel", "qpos"] < 1.5 * our_jacobian(soft, m, states)["qvel", "qpos"] < 0
    start = MujocoState(states["qpos"][0], states["qvel"][0])
    equal(*(env.simulate(start, jnp.zeros(0)).qvel for env in (exact, soft)))


@pytest.mark.slow
def test_equal_frictions_share_the_slope_and_a_spins_dampings_share_theirs():
    m = world(f'{FLOOR}<body pos="0 0 .0995"><joint type="free" damping=".1"/><geom size=".1"/></body>')
    env = Own(xml_file=load_model(m), readings=())
    start = MujocoState(m.qpos0, np.array([1.0, 0, 0, 1, 2, 3]))

    def speed(friction, damping):
        return env.replace(geom_friction=friction, dof_damping=damping).simulate(start, jnp.zeros(0)).qvel.sum()

    def mujocos(friction, damping):
        m.geom_friction[:, 0], m.dof_damping[3:], data = 1 + friction, 0.1 + damping, mujoco.MjData(m)
        data.qvel = start.qvel
        mujoco.mj_step(m, data)
        return data.qvel.sum()

    by_friction, by_damping = jax.grad(speed, (0, 1))(m.geom_friction.copy(), m.dof_damping.copy())
    close(by_friction[:, 0], (mujocos(1e-6, 0) - mujocos(-1e-6, 0)) / 4e-6, 1e-4)
    close(by_damping[3:], (mujocos(0, 1e-6) - mujocos(0, -1e-6)) / 6e-6, 1e-4)
    assert by_friction[0, 0] != 0
    equal(by_damping[3:], by_damping[3])
