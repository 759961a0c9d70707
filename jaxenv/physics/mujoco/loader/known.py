"""The arrays and options of a MuJoCo model that the loader knows. Any other must be as it is in a plain model.

So a feature that a later MuJoCo gains is refused too, under the name of its array.
"""

import fnmatch
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from jaxenv.physics.mujoco.model import Cause

_READ = """
    qpos0 qpos_spring exclude_signature
    body_parentid body_weldid body_pos body_quat body_ipos body_iquat body_mass body_inertia body_simple body_gravcomp
    jnt_type jnt_bodyid jnt_pos jnt_axis jnt_limited jnt_range jnt_margin jnt_solref jnt_solimp jnt_stiffness
    jnt_actfrclimited jnt_actfrcrange jnt_actgravcomp dof_armature dof_damping dof_frictionloss dof_solref dof_solimp
    site_bodyid site_pos site_quat site_type site_size sensor_* key_*
    geom_type geom_bodyid geom_pos geom_quat geom_size geom_contype geom_conaffinity geom_condim geom_friction
    geom_solref geom_solimp geom_margin geom_gap geom_priority geom_solmix hfield_*
    mesh_vert mesh_polynormal mesh_polyvert
    pair_dim pair_geom? pair_signature pair_solref pair_solimp pair_margin pair_gap pair_friction
    actuator_trntype actuator_trnid actuator_gear actuator_gainprm actuator_biastype actuator_biasprm
    actuator_ctrllimited actuator_ctrlrange actuator_forcelimited actuator_forcerange
    actuator_dyntype actuator_dynprm actuator_actlimited actuator_actrange actuator_actearly actuator_gaintype
    tendon_actfrclimited tendon_actfrcrange
    wrap_type wrap_objid wrap_prm tendon_stiffness tendon_lengthspring tendon_damping
    tendon_limited tendon_range tendon_margin tendon_sol*_lim tendon_frictionloss tendon_sol*_fri
    eq_type eq_obj1id eq_obj2id eq_objtype eq_active0 eq_data eq_solref eq_solimp pair_solreffriction opt.cone
    opt.noslip_iterations opt.noslip_tolerance
    opt.timestep opt.gravity opt.integrator opt.density opt.viscosity opt.enableflags opt.disableflags
    opt.solmix opt.fricmix opt.impratio opt.solver opt.iterations opt.ls_iterations opt.tolerance opt.ls_tolerance
"""
_DERIVED = """
    *adr *num *id *_rownnz *_colind *_sameframe *_invweight0 *_length0 *_acc0 map?2? names_map bvh_* oct_* D_diag
    body_subtreemass body_contype body_conaffinity body_margin dof_M0 dof_length geom_aabb geom_rbound
    actuator_lengthrange mesh_extrema mesh_face mesh_graph mesh_hull* mesh_polymap mesh_pos mesh_quat mesh_scale
    tendon_type
"""
_WITHOUT_EFFECT_ON_MOTION = """
    *_rgba *_group *_user cam_* light_* mat_* tex_* skin_* numeric_* text_* tuple_*
    mesh_normal mesh_texcoord mesh_facenormal mesh_facetexcoord geom_castshadow tendon_width actuator_ctrlspec
"""
_WITHOUT_EFFECT_UNLESS_SWITCHED_ON = """
    actuator_cranklength
    tree_sleep_policy opt.o_* opt.magnetic opt.sdf_* opt.sleep_tolerance
"""
_SOLVED_EXACTLY = "opt.jacobian opt.ccd_*"
_KNOWN = (
    f"{_READ} {_DERIVED} {_WITHOUT_EFFECT_ON_MOTION} {_WITHOUT_EFFECT_UNLESS_SWITCHED_ON} {_SOLVED_EXACTLY}".split()
)

# What users call the features that they are most likely to meet.
_NAMES = {
    "flex*": Cause("flexes", "Take the flexes out."),
    "*plugin*": Cause("plugins", "Take the plugins out."),
    "tendon_armature": Cause("armature in a tendon", "Take the tendon's armature out."),
    "*poly": Cause("nonlinear springs or dampers", "Give each stiffness and damping as one number."),
    "geom_fluid": Cause("the ellipsoid fluid model", "Take fluidshape out."),
    "wrap_capstan": Cause("capstan friction in a tendon", "Take capstan out."),
}
_PLAIN = """<mujoco><worldbody><geom name="a" size="1"/><body><joint name="j"/><geom name="b" size="1"/><site/></body>
</worldbody><contact><pair geom1="a" geom2="b"/></contact><tendon><fixed><joint joint="j" coef="1"/></fixed></tendon>
<actuator><motor joint="j"/></actuator></mujoco>"""


def unknown_features(model: Any) -> list[Cause]:
    plain = dict(_arrays(mujoco.MjModel.from_xml_string(_PLAIN)))
    differing = (name for name, x in _arrays(model) if not _is_known(name) and not _is_like(x, plain[name]))
    return list(dict.fromkeys(map(_cause, differing)))


def _arrays(model: Any) -> Iterator[tuple[str, np.ndarray]]:
    for name in dir(model):
        if not name.startswith("_") and isinstance(array := getattr(model, name), np.ndarray):
            yield name, array
    for name in dir(model.opt):
        if not name.startswith("_"):
            yield f"opt.{name}", np.array([getattr(model.opt, name)])


def _is_known(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _KNOWN)


def _is_like(array: np.ndarray, plain: np.ndarray) -> bool:
    """Return whether each row of the array equals the plain model's."""
    return not array.size or (plain.size > 0 and bool(np.all(array == plain[-1])))


def _cause(name: str) -> Cause:
    if name.startswith("opt."):
        option = name.removeprefix("opt.")
        return Cause(f"the option {option}", f"Leave the option {option} at its default.")
    other = Cause(name, f"Leave what sets {name} at its default.")
    return next((cause for pattern, cause in _NAMES.items() if fnmatch.fnmatchcase(name, pattern)), other)
