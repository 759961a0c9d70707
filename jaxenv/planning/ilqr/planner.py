"""The planner, and its rounds."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.arguments import check_positive, check_probability, checked_key
from jaxenv.core.finite import finite_or_zero
from jaxenv.core.random import Purpose, stream
from jaxenv.core.struct import field, is_traced
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.planning.base import Plan, Planner
from jaxenv.planning.ilqr import lqr
from jaxenv.planning.ilqr.coordinates import Coordinates, correction
from jaxenv.planning.ilqr.expansion import expand
from jaxenv.planning.ilqr.problem import Problem, Trajectory
from jaxenv.planning.proposals import Continuous
from jaxenv.planning.simulation import with_new_keys
from jaxenv.runtime import varying

_STEP_SIZES = 0.5 ** np.array([0, 1, 2, 3, 4, 5, 7, 9])  # Of the line search. A kernel runs eight at once.
_DAMPING_FACTORS = np.array([1 / 4, 1 / 1.5, 1, 1.5, 2, 3, 4, 6, 10])  # After each of them wins, and after none does.
_DAMPING_RANGE = 1e-5, 1e5
_STATE_DAMPING = 0.1  # As a share of the actions'.
_GROWING_SHARE = 0.6  # Of the rounds.
_MOST_COORDINATES = 512  # A round's time grows as their cube.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class FeedbackPlan(Plan):
    """A `Plan` that `ILQR.follow` can steer back to.

    Attributes:
        states: The model's state before each step.
        gains: Each step's feedback, shaped [horizon, action entries, state entries], in half-widths of the Box.
        active: Whether each step is taken before the episode ends.
        wraps: Whether each state entry is an angle that the env wraps, so that its gap goes the short way round.
    """

    states: PyTree
    gains: jax.Array
    active: jax.Array
    wraps: jax.Array


class ILQR(Planner):
    """iLQR: improves the last plan and noisy copies of it, `num_candidates` in all, and takes the best.

    Attributes:
        running_cost: A function of a step's observation and its action, to minimise in place of maximising the reward.
            The episode's end then stops no sequence, so that falling is no way to escape the cost.
        noise: The standard deviation of the random sequences, in half-widths of the Box.
        smoothing: The noise's correlation from one step to the next.
    """

    running_cost: Callable[[PyTree, jax.Array], jax.Array] | None = field(default=None, kw_only=True)
    noise: float = field(default=0.5, kw_only=True)
    smoothing: float = field(default=0.9, kw_only=True)

    num_candidates: int = 4
    num_rounds: int = 30

    def __check_init__(self) -> None:
        if not isinstance(self._proposals, Continuous):
            raise TypeError(
                f"ILQR needs derivatives by the action, which {self.model.action_space} does not have. Use CEM."
            )
        if self.running_cost is not None and not callable(self.running_cost):
            raise TypeError(f"running_cost must be a function of obs and action, but got {self.running_cost!r}.")
        check_probability("smoothing", self.smoothing)
        if not is_traced(self.noise):
            check_positive("noise", self.noise)

    @jax.jit
    def plan(self, key: jax.Array, state: PyTree, warm_start: jax.Array | None = None) -> FeedbackPlan:
        """Plan from one state of the model."""
        search_key, model_key = jax.random.split(checked_key(key))
        problem, mean = self._problem(model_key, state), self._first_mean(warm_start)
        draws = self._proposals.sample(
            search_key, self.num_candidates - 1, mean, jnp.asarray(self.noise), self.smoothing
        )
        optimize = functools.partial(_optimize, problem)
        candidates, gains = jax.vmap(optimize)(jnp.concatenate([mean[None], draws]), self._reaches())
        best, winner = _best(candidates, self.horizon)
        return FeedbackPlan(
            actions=self._proposals.decode(best.codes),
            value=best.values.sum(),
            cost=best.cost,
            warm_start=jnp.concatenate([best.codes[1:], best.codes[-1:]]),
            states=best.states,
            gains=gains[winner],
            active=best.active,
            wraps=problem.wraps,
        )

    def follow(self, plan: FeedbackPlan, t: int | jax.Array, state: PyTree) -> jax.Array:
        """The action for step `t` of a plan, corrected for how far this state is from the planned one.

        A `t` outside the plan raises an error, or gives NaN under `jit`.
        """
        if not is_traced(t) and not 0 <= t < len(plan.actions):
            raise IndexError(f"The plan has the steps 0 to {len(plan.actions) - 1}, but t is {t}. Plan again.")
        action: jax.Array = self._follow(plan, t, state)
        return action

    @jax.jit
    def _follow(self, plan: FeedbackPlan, t: jax.Array, state: PyTree) -> jax.Array:
        planned = jax.tree.map(lambda x: x[t], plan.states)
        coordinates, proposals = Coordinates.of(self.model, planned), self._proposals
        assert isinstance(proposals, Continuous)
        change = correction(plan.gains[t], coordinates.vector(planned), coordinates.vector(state), plan.wraps)
        action = proposals.shifted(plan.actions[t], change)
        return jnp.where((t >= 0) & (t < len(plan.actions)), action, jnp.nan)

    def _problem(self, key: jax.Array, state: PyTree) -> Problem:
        state = with_new_keys(state, keys := stream(key, Purpose.IMAGINATION))
        coordinates = Coordinates.of(self.model, state)
        if (size := coordinates.vector(state).size) > _MOST_COORDINATES:
            raise ValueError(
                f"ILQR serves states of up to {_MOST_COORDINATES} changing floats, but that of "
                f"{type(self.model).__name__} has {size}. Use CEM or MPPI."
            )
        return Problem(
            model=self.model,
            start=state,
            keys=keys,
            coordinates=coordinates,
            wraps=coordinates.wraps(self.model, state),
            decode=self._proposals.decode,
            discount=self.discount,
            running_cost=None if self.running_cost is None else functools.partial(_checked_cost, self.running_cost),
            terminal_value=None if self.terminal_value is None else self._value_after,
        )

    def _reaches(self) -> jax.Array:
        """How many steps count, for each candidate and round. Every other candidate grows into the whole horizon.

        Against the whole of it, a pendulum that falls from the top learns to swing back up, but never to stay.
        """
        shares = jnp.arange(1, self.num_rounds + 1) / (_GROWING_SHARE * self.num_rounds)
        growing = jnp.ceil(self.horizon * jnp.minimum(shares, 1))
        return jnp.where(jnp.arange(self.num_candidates)[:, None] % 2, growing[None], self.horizon)


def _checked_cost(running_cost: Callable[..., jax.Array], obs: PyTree, action: jax.Array) -> jax.Array:
    if shape := jnp.shape(cost := running_cost(obs, action)):
        raise ValueError(f"running_cost must give one number, but gives shape {shape}.")
    return jnp.asarray(cost, float)


def _optimize(problem: Problem, codes: jax.Array, reaches: jax.Array) -> tuple[Trajectory, jax.Array]:
    """The trajectory that the rounds make of a sequence, and its gains."""

    def improve(loop: tuple[Trajectory, jax.Array, jax.Array], reach: jax.Array) -> tuple[PyTree, None]:
        old, _, damping = loop
        expansion = _damped(zero_unless(jnp.arange(len(codes)) < reach, expand(problem, old)), damping)
        changes, gains = finite_or_zero(lqr.solve(expansion, -1 - old.codes, 1 - old.codes))
        feedback, sizes = (gains, jax.vmap(problem.coordinates.vector)(old.states)), jnp.asarray(_STEP_SIZES, float)
        new, winner = _best(jax.vmap(lambda size: problem.play(old.codes + size * changes, feedback))(sizes), reach)
        is_better = new.merit(reach) > old.merit(reach)
        damping *= jnp.asarray(_DAMPING_FACTORS, float)[jnp.where(is_better, winner, -1)]
        return (select(is_better, new, old), gains, jnp.clip(damping, *_DAMPING_RANGE)), None

    gains = jnp.zeros((*codes.shape, problem.coordinates.vector(problem.start).size))
    (best, gains, _), _ = varying.scan(improve, (problem.play(codes), gains, jnp.ones(())), reaches)
    return best, gains


def _damped(expansion: lqr.Expansion, damping: jax.Array) -> lqr.Expansion:
    """Damping keeps a trajectory near the last one. It is relative to the gradient, so the reward's units are free."""
    _, n, width = expansion.dynamics.shape
    size = jnp.sqrt(jnp.mean(expansion.gradient**2))
    shares = jnp.diag(jnp.where(jnp.arange(width) < n, _STATE_DAMPING, 1))
    return expansion._replace(hessian=expansion.hessian + damping * jnp.where(size > 0, size, 1) * shares[None])


def _best(trajectories: Trajectory, reach: int | jax.Array) -> tuple[Trajectory, jax.Array]:
    winner = jnp.argmax(jax.vmap(Trajectory.merit, (0, None))(trajectories, reach))
    return jax.tree.map(lambda x: x[winner], trajectories), winner
