"""Planning in any Env: imagined rollouts, and three planners that are policies."""

from jaxenv.planning.planners import CEM, MPPI, Plan, RandomShooting
from jaxenv.planning.simulation import Simulation, simulate

__all__ = ["CEM", "MPPI", "Plan", "RandomShooting", "Simulation", "simulate"]
