"""Each pair of shapes against MuJoCo, in symmetric poses: the contacts, and the velocities after a step.

In some such poses MuJoCo's answer is one of several, and rounding decides which. It then changes if the pose is nudged
by no more than rounding does, and ours must be among the answers that the nudges give, or between them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from jaxenv.kernels.records import read
from jaxenv.mujoco import load_model
from jaxenv.physics.kernel import physics_kernel
from jaxenv.physics.math.space import Z
from jaxenv.physics.mujoco.constraint.invweight import invweights
from jaxenv.physics.mujoco.constraint.solver import Solver
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.physics.mujoco.step import Engine
from tests.envs.symmetric_poses import Poses, model_of
from tests.helpers import close, slow_but

NUM_POSES = 600
ON_THE_FLOOR = ["floor-ball", "floor-stick", "floor-log", "floor-disc", "floor-brick"]
OF_ROUND_SHAPES = ["marble-ball", "marble-stick", "stick-beam"]
ON_CYLINDERS = ["marble-log", "marble-disc", "stick-log", "stick-disc", "needle-coin"]
PAIRS = [*ON_THE_FLOOR, *OF_ROUND_SHAPES, *ON_CYLINDERS]
CASES = [f"{pair}-{bits}" for pair in PAIRS for bits in ("32", "64", "32-margin")]


class Outcome(NamedTuple):
    contacts: np.ndarray  # A row for each, with its gap, point and normal.
    qvel: np.ndarray


def _evaluate(model, scales, qpos, qvel):
    tree, capacity = tree_of(model), Engine(model).capacity
    solver = Solver(tree, capacity, scales, invweights(model, scales), [])
    qacc, last = solver.accelerate(qpos, qvel, solver.start(qpos, qvel))
    base, floor, rows = link_frames(tree, qpos)[0].base, last.rows.floor, []
    if capacity:
        slots, count = last.rows.general.contacts
        for n in range(capacity):
            contact, _ = read(slots, n)
            rows.append([jnp.where(n < count, contact.dist, np.inf), *(base + contact.point), *contact.normal])
    else:
        for n in range(len(floor.dists)):
            gap = jnp.where(n < floor.listed.size, read(floor.dists, read(floor.listed.indices, n)), np.inf)
            rows.append([gap, *(base + read(floor.contacts.point, n)), *Z])
    return [x for row in rows for x in row], [speed + model.timestep * x for speed, x in zip(qvel, qacc, strict=True)]


def our_outcomes(m, qpos, qvel):
    model = load_model(m)
    scales = Scales(1.0, np.ones(m.nbody - 1), np.ones(m.nbody), np.ones(m.njnt), np.ones(0))
    results = jax.jit(jax.vmap(lambda *state: physics_kernel(_evaluate, model)(scales, *state)))(qpos, qvel)
    contacts, qvel = map(np.array, results)
    contacts = contacts.reshape(len(qpos), -1, 7)
    return [Outcome(x[~(x[:, 0] >= m.geom_margin.sum())], v) for x, v in zip(contacts, qvel, strict=True)]


def mujocos_outcome(m, data, qpos, qvel):
    mujoco.mj_resetData(m, data)
    data.qpos, data.qvel = qpos, qvel
    mujoco.mj_step(m, data)
    contacts = np.column_stack([data.contact.dist, data.contact.pos, data.contact.frame[:, :3]])
    return Outcome(contacts[data.contact.exclude == 0], data.qvel.copy())


def agree(ours, theirs, tolerance):
    if len(ours.contacts) != len(theirs.contacts):
        return False
    apart = np.abs(ours.contacts[:, None] - theirs.contacts).max(axis=2)
    errors = [apart.min(axis=axis).max() for axis in (0, 1) if apart.size]
    return max(errors, default=0) <= tolerance and np.abs(ours.qvel - theirs.qvel).max() <= 4 * tolerance


def is_between(ours, answers, tolerance):
    """For ties with endless answers, such as the points of the line along which a stick lies on a log."""
    theirs = np.concatenate([x.contacts for x in answers])
    is_within = (theirs.min(axis=0) - tolerance <= ours.contacts) & (ours.contacts <= theirs.max(axis=0) + tolerance)
    counts = [len(x.contacts) for x in answers]
    return min(counts) <= len(ours.contacts) <= max(counts) and is_within.all()


def nudged(qpos, largest):
    draw = np.random.default_rng(0)
    for size in np.tile(np.geomspace(1e-16, largest, 6), 60):
        yield qpos + size * draw.uniform(-1, 1, len(qpos)) * draw.integers(2, size=len(qpos))


def verdict(m, data, qpos, qvel, ours, tolerance, largest_nudge):
    if agree(ours, theirs := mujocos_outcome(m, data, qpos, qvel), tolerance):
        return "same"
    if is_searched(m) and theirs.contacts[:, 0].min(initial=0) < -0.99 * m.geom_size[0, 0]:
        # With the capsule's axis inside, many directions are almost as good, and MuJoCo's search stops at one of them.
        return "pierced" if abs(ours.contacts[:, 0].min() / theirs.contacts[:, 0].min() - 1) < 0.03 else "wrong"
    answers = [theirs]
    for pose in nudged(qpos, largest_nudge):
        answers.append(mujocos_outcome(m, data, pose, qvel))
        if agree(ours, answers[-1], tolerance):
            return "tied"
    is_tie = not all(agree(each, theirs, tolerance) for each in answers)
    return "tied" if is_tie and is_between(ours, answers, tolerance) else "wrong"


def is_searched(m):
    """MuJoCo has a formula for each other pair."""
    return m.geom_type.tolist() == [mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_CYLINDER]


@pytest.mark.parametrize("case", slow_but(CASES, ["floor-log-32", "marble-stick-32", "stick-log-32", "needle-coin-32"]))
def test_symmetric_poses(case):
    first, second, bits, *has_margin = case.split("-")
    m = model_of(first, second, margin=0.004 * len(has_margin))
    data, poses = mujoco.MjData(m), Poses(m, seed=0)
    qpos = np.array([poses.draw() for _ in range(NUM_POSES)])
    qvel = np.random.default_rng(0).normal(0, 0.3, (NUM_POSES, m.nv))
    with jax.enable_x64(bits == "64"):
        outcomes = our_outcomes(m, qpos, qvel)
    assert all(np.isfinite(each.qvel).all() for each in outcomes)
    tolerance, nudge = (5e-3, 5e-7) if bits == "32" or is_searched(m) else (1e-6, 1e-14)
    verdicts = [verdict(m, data, *row, tolerance, nudge) for row in zip(qpos, qvel, outcomes, strict=True)]
    assert not [pose.tolist() for pose, each in zip(qpos, verdicts, strict=True) if each == "wrong"]
    assert verdicts.count("same") > 0.75 * NUM_POSES


def test_a_stick_that_lies_along_a_log_touches_where_mujoco_has_it():
    """That is a tie, which the test above would let fall anywhere on the line."""
    m = model_of("stick", "log")
    qpos = np.array([[0.145, 0, height, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0] for height in np.linspace(-0.69, 0.69, 600)])
    qvel, data = np.tile(-np.eye(m.nv)[0], (len(qpos), 1)), mujoco.MjData(m)
    theirs = [mujocos_outcome(m, data, *state).qvel for state in zip(qpos, qvel, strict=True)]
    close([ours.qvel for ours in our_outcomes(m, qpos, qvel)], theirs, 1e-4)
