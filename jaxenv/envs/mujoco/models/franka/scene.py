"""Write the MJCF of PandaLift-v0 from Menagerie's Panda. Run `extract.py` afterwards, which stores its model."""

from pathlib import Path
from xml.etree import ElementTree as xml

from jaxenv.envs.mujoco.models.extract import in_menagerie

_NOTICE = """<!-- Written by scene.py from mjx_panda.xml of MuJoCo Menagerie (Apache License 2.0), with other shapes,
  gravity compensation, more damping in the wrist's servos, a table, a cube and a goal. -->
"""
# A geom of the robot touches the table and the cube, but no other geom of the robot.
_SCENE = """<mujoco model="panda lift">
  <compiler angle="radian" autolimits="true"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom solref="0.01 1" solimp="0.99 0.995 0.01"/>
    <default class="shell"><geom type="capsule" contype="0" conaffinity="0" rgba="0.96 0.96 0.97 1"/></default>
    <default class="band"><geom type="cylinder" contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/></default>
    <default class="solid"><geom contype="0" conaffinity="1" rgba="0.25 0.27 0.3 1"/></default>
    <default class="goal"><geom type="capsule" size="0.003" contype="0" conaffinity="0" rgba="0.1 0.6 0.3 1"/></default>
  </default>
  <statistic extent="1.2" center="0.33 0 0.3"/>
  <visual>
    <headlight ambient="0.35 0.35 0.35" diffuse="0.3 0.3 0.3" specular="0.05 0.05 0.05"/>
    <map znear="0.005"/>
    <rgba haze="0.76 0.8 0.87 1"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" width="64" height="64" rgb1="0.45 0.65 0.95" rgb2="1 1 1"/>
    <texture name="tiles" type="2d" builtin="checker" width="256" height="256" rgb1="1 1 1" rgb2="0.9 0.9 0.9"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true" specular="0"/>
  </asset>
  <worldbody>
    <light pos="0 -0.4 2" dir="0.2 0.25 -1" directional="true" diffuse="0.55 0.55 0.55"/>
    <geom name="table" type="plane" size="0 0 0.05" rgba="0.8 0.83 0.87 1" material="tiles"/>
    <body name="cube" pos="0.5 0 0.02">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.02 0.02 0.02" rgba="0.85 0.25 0.2 1"/>
    </body>
    <body name="goal" mocap="true" pos="0.5 0 0.2"/>
  </worldbody>
  <keyframe>
    <key name="home" qpos="0 0 0 -2 0 2 0.7854 0.04 0.04 0.5 0 0.02 1 0 0 0" ctrl="0 0 0 -2 0 2 0.7854 0.04"/>
  </keyframe>
</mujoco>"""
_ARM = {  # What pictures show in place of each link's meshes: a class, the ends and the radius.
    "link0": [("shell", "-0.07 0 0.03 0 0 0.04", 0.07), ("band", "0 0 0.02 0 0 0.14", 0.062)],
    "link1": [("shell", "0 0 -0.16 0 0 -0.04", 0.06), ("shell", "0 -0.05 0 0 0.05 0", 0.062)],
    "link2": [("shell", "0 -0.04 0 0 -0.2 0", 0.056), ("band", "0 -0.19 0 0 -0.2 0", 0.058)],
    "link3": [("shell", "0 0 -0.1 0.0825 0 0", 0.054), ("shell", "0.0825 -0.045 0 0.0825 0.045 0", 0.056)],
    "link4": [("shell", "0 0 0 -0.0825 0.11 0", 0.052), ("band", "-0.0825 0.12 0 -0.0825 0.13 0", 0.054)],
    "link5": [("shell", "0 0 -0.26 0 0 -0.21", 0.052), ("shell", "0 0.015 -0.21 0 0.05 0", 0.038)],
    "link6": [("shell", "0 0 0 0.088 0 0", 0.046), ("shell", "0.088 0.02 0 0.088 -0.05 0", 0.045)],
    "link7": [("band", "0 0 0.055 0 0 0.105", 0.046)],
}
_WRIST_CAMERA = {"name": "wrist", "pos": "0.07 0 0.03", "xyaxes": "0 1 0 0.9 0 0.44", "fovy": "70"}
_GOAL_SIZE = 0.035  # Half of the edge of its wire frame.
_WRIST_DAMPING = "16"  # The wrist then lags as the other joints do, by 0.06 s, so a moving hand stays upright.


def lift_scene() -> str:
    source, scene = xml.parse(in_menagerie("franka_emika_panda") / "mjx_panda.xml").getroot(), xml.fromstring(_SCENE)
    robot, defaults, actuators = (_one(source, x) for x in ("worldbody/body", "default/default", "actuator"))
    pad = _one(defaults, ".//*[@class='fingertip_pad_collision_4']/geom")
    _remove(defaults, "material", "position", "default[@class='visual']", "default[@class='collision']")
    for body in robot.iter("body"):
        _replace_shapes(body, pad)
        body.set("gravcomp", "1")
    for servo in actuators.findall("position"):
        _limit_torque(_one(robot, f".//joint[@name='{servo.get('joint')}']"), servo)
    for servo in actuators[4:7]:
        servo.set("kv", _WRIST_DAMPING)
    _add_wire_frame(_one(scene, ".//body[@name='goal']"))
    _one(robot, ".//site[@name='gripper']").set("group", "4")
    xml.SubElement(_one(robot, ".//body[@name='hand']"), "camera", _WRIST_CAMERA)
    _one(scene, "default").append(defaults)
    _one(scene, "worldbody").insert(2, robot)
    scene[-1:-1] = [_one(source, "equality"), actuators]
    xml.indent(scene)
    return f"{_NOTICE}{xml.tostring(scene, encoding='unicode')}\n"


def _replace_shapes(body: xml.Element, pad: xml.Element) -> None:
    """The hand keeps Menagerie's capsule and each finger its pad. A capsule stands for the rest of a finger."""
    name, hand = body.attrib["name"], body.find("geom[@name='hand_capsule']")
    shapes = [{"class": kind, "fromto": ends, "size": str(radius)} for kind, ends, radius in _ARM.get(name, [])]
    if hand is not None:
        shapes = [{"name": name, **_solid(hand), "rgba": "0.96 0.96 0.97 1"}]
    if name.endswith("finger"):
        shank = {"class": "solid", "type": "capsule", "fromto": "0 0.018 0.008 0 0.011 0.034", "size": "0.008"}
        shapes = [{"name": name, **shank}, {"name": f"{name}_pad", **_solid(pad)}]
    _remove(body, "geom")
    body[1:1] = [xml.Element("geom", shape) for shape in shapes]


def _solid(geom: xml.Element) -> dict[str, str]:
    return {"class": "solid"} | {name: x for name, x in geom.items() if name in ("type", "size", "pos", "quat")}


def _limit_torque(joint: xml.Element, servo: xml.Element) -> None:
    """As in the real robot, the motor that compensates gravity has that much less torque left for the servo."""
    joint.attrib |= {"actuatorgravcomp": "true", "actuatorfrcrange": servo.get("forcerange", "-87 87")}


def _add_wire_frame(goal: xml.Element) -> None:
    """A solid marker would hide the cube that has reached it."""
    ends = -_GOAL_SIZE, _GOAL_SIZE
    corners = [(x, y, z) for x in ends for y in ends for z in ends]
    for start, end in ((a, b) for a in corners for b in corners if a < b):
        if sum(x != y for x, y in zip(start, end, strict=True)) == 1:
            xml.SubElement(goal, "geom", {"class": "goal", "fromto": " ".join(map(str, start + end))})


def _one(parent: xml.Element, path: str) -> xml.Element:
    (found,) = parent.findall(path)
    return found


def _remove(parent: xml.Element, *paths: str) -> None:
    for child in [child for path in paths for child in parent.findall(path)]:
        parent.remove(child)


if __name__ == "__main__":
    Path(__file__).with_name("panda_lift.xml").write_text(lift_scene(), encoding="utf-8")
