"""Planning in any Env: imagined rollouts, and three planners that are policies."""

from jaxenv.loops.plan.planners import CEM, MPPI, Plan, RandomShooting
from jaxenv.loops.plan.simulate import Simulation, simulate

__all__ = ["CEM", "MPPI", "Plan", "RandomShooting", "Simulation", "simulate"]
