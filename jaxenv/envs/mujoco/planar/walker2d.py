"""Walker2d, as Gymnasium defines it."""

from jaxenv.envs.mujoco.planar.locomotion import UprightLocomotion


class Walker2d(UprightLocomotion):
    """Walk forward on two legs."""

    xml_file = "walker2d_v5.xml"
