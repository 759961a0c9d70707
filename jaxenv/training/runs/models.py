"""The names that cli/play.py and tests/envs/test_scales.py still import. Delete this when they use `assets`."""

from jaxenv.core.stored import families
from jaxenv.training.runs.assets import maker

__all__ = ["KEYWORD", "maker", "same_model"]

KEYWORD, same_model = families()["mujoco"].keyword, families()["mujoco"].is_same
