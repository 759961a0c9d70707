"""Planning in any Env: imagined rollouts, and four planners that are policies."""

from jaxenv.planning.base import Plan
from jaxenv.planning.ilqr.planner import ILQR, FeedbackPlan
from jaxenv.planning.planners import CEM, MPPI, RandomShooting
from jaxenv.planning.simulation import Simulation, simulate

__all__ = ["CEM", "ILQR", "MPPI", "FeedbackPlan", "Plan", "RandomShooting", "Simulation", "simulate"]
