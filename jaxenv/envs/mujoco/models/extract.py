"""Write the stored models from the installed Gymnasium's XML files, through MuJoCo."""

import json
from pathlib import Path

from jaxenv.envs.mujoco.models import STORED, in_gymnasium, load_model
from jaxenv.physics.mujoco.model import Model, to_json


def from_gymnasium(name: str) -> Model:
    return load_model(in_gymnasium(f"{name}.xml"))


def _with_a_line_for_each_part(model: Model) -> str:
    def text(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(part)}" for part in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{name}": {text(value)}' for name, value in to_json(model).items()) + "\n}\n"


if __name__ == "__main__":
    for stored in STORED:
        text = _with_a_line_for_each_part(from_gymnasium(stored))
        Path(__file__).with_name(f"{stored}.json").write_text(text, encoding="utf-8")
