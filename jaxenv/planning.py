"""Planning in any Env: imagined rollouts, and three planners that are policies."""

from jaxenv.plan.planners import CEM, MPPI, Plan, RandomShooting
from jaxenv.plan.simulate import Simulation, simulate

__all__ = ["CEM", "MPPI", "Plan", "RandomShooting", "Simulation", "simulate"]
