"""Write the stored models from the installed Gymnasium's and dm_control's XML files, through MuJoCo.

It rewrites each JSON file in this folder, so an empty one adds a model.
"""

import json

from jaxenv.envs.mujoco.models import FOLDER, built_in_names, in_gymnasium, load_model
from jaxenv.physics.mujoco.model import Model, to_json

_TASKS = {"swimmer6": ("swimmer", "swimmer6"), "swimmer15": ("swimmer", "swimmer15")}  # Others go by their domain.
_OUT_OF_THE_FINGERS_REACH = "ground", "proximal_decoration", "proximal", "spinner_decoration"


def from_source(name: str) -> Model:
    suite, _, own = name.removesuffix(".xml").rpartition("/")
    return _from_dm_control(own) if suite else load_model(in_gymnasium(name))


def _from_dm_control(name: str) -> Model:
    from dm_control import suite

    domain, task = _TASKS.get(name) or next(each for each in suite.BENCHMARKING if each[0] == name)
    mj_model = suite.load(domain, task).physics.model.ptr
    if name == "finger":  # Its elliptic cones become wedges, and its two cylinders would be refused.
        mj_model.opt.cone = 0
        for geom in map(mj_model.geom, _OUT_OF_THE_FINGERS_REACH):
            geom.contype = geom.conaffinity = 0
    model = load_model(mj_model)
    touch_sensors = [sensor for sensor in model.sensors if sensor.kind == "touch" and name in ("finger", "hopper")]
    return model._replace(sensors=tuple(touch_sensors), flat_cones=name == "finger")


def _with_a_line_for_each_part(model: Model) -> str:
    def text(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(part)}" for part in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{name}": {text(value)}' for name, value in to_json(model).items()) + "\n}\n"


if __name__ == "__main__":
    for stored in built_in_names():
        text = _with_a_line_for_each_part(from_source(stored))
        (FOLDER / stored).with_suffix(".json").write_text(text, encoding="utf-8")
