"""The parameters of a stored run, in the form that its task takes now."""

from collections.abc import Mapping
from typing import Any

from jaxenv.core import registry
from jaxenv.physics.mujoco.model import Model


def current_parameters(
    env_id: str, parameters: Mapping[str, Any], env_fields: Mapping[str, Any], model: Model | None
) -> dict[str, Any]:
    """For a native id. They make the task that the run was trained on, even where `make` refuses the stored ones."""
    current = dict(parameters)
    if env_id == "HumanoidStandup-v5" and current.get("uph_cost_weight", 1) != 1:  # It had no effect.
        del current["uph_cost_weight"]
    if not env_id.startswith("dm_control/"):
        return current
    if "frame_skip" in current:
        current["physics_steps"] = current.pop("frame_skip")
    elif model and "env.frame_skip" in env_fields and "env.physics_steps" not in env_fields:
        usual: Any = registry.make(env_id)
        if model.timestep != usual._model.timestep:  # Its number of physics steps did not follow the timestep.
            current["physics_steps"] = int(env_fields["env.frame_skip"])
    return current
