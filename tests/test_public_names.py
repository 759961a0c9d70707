"""These names, and the arguments in public_api.txt, are kept for good. Add with care, and take nothing away."""

import importlib
import re

import pytest

from tests import public_api
from tests.helpers import BUILT_IN_IDS, ROOT

PUBLIC = {
    "jaxenv": """
        BridgeError BridgedVectorEnv Env EnvCheckError Evaluation Profile Status TimeStep Trajectory VectorEnv
        VectorTimeStep
        check_env check_fields check_wrapper configure env_ids evaluate field from_gym from_gym_vector from_pettingzoo
        make make_vec profile register rollout rollout_async
        to_brax to_dm_env to_gym3 to_gymnasium to_gymnax to_rsl_rl to_sb3 to_tianshou
        from_brax from_craftax from_gymnax from_jaxmarl from_jumanji from_navix from_pgx from_playground from_xminigrid
        to_minari
        vectorize kernel arms atari driving mjx mujoco ops planning realtime render spaces training walking wrappers
    """,
    "jaxenv.arms": "Grip LiftState PandaLift",
    "jaxenv.atari": "Atari AtariState human_normalized",
    "jaxenv.driving": "NearestSegments Road SegmentIndex Vehicles index_segments make_road pad_polylines",
    "jaxenv.mujoco": "FlatView Kinematics Marker ModelInfo MujocoEnv MujocoState Staging built_in_model load_model",
    "jaxenv.ops": "integers materialize normal_from safe_sqrt sin_cos stack_float32 uniform wrap_angle",
    "jaxenv.planning": "CEM FeedbackPlan ILQR MPPI Plan RandomShooting Simulation simulate",
    "jaxenv.realtime": "Batch Feed Logger Sampler load_recording play recording_to_minari",
    "jaxenv.render": "Canvas palette save_gif",
    "jaxenv.spaces": "Box Dict Discrete MultiBinary MultiDiscrete Space Tuple from_gymnasium to_gymnasium",
    "jaxenv.training": """
        PPOConfig PixelConfig Progress RecurrentPolicy Run TrainedPolicy evaluate_in_gymnasium load train tuned_config
    """,
    "jaxenv.walking": "Motion Walk WalkState",
    "jaxenv.wrappers": """
        ActionDelay ActionRepeat AgentsAsInstances CheckActions ClipAction FlattenObservation FrameStack NonFiniteGuard
        NormalizeObservation NormalizeReward ObservationDelay ObservationNoise ParameterObservation PixelObservation
        RescaleAction StateObservation StickyAction TransformObservation TransformReward Wrapper running_statistics
    """,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_names_are_these_and_each_is_documented(name):
    module, manual = importlib.import_module(name), (ROOT / "docs/api.md").read_text()
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    for each in module.__all__:
        assert getattr(module, each).__doc__
        assert re.search(rf"`(jaxenv\.)?{each}\b", manual)


def test_the_arguments_keywords_and_flags_are_those_listed():
    lines = (ROOT / "tests/public_api.txt").read_text().replace("\n    ", " ").splitlines()
    listed = {line for line in lines if line and not line.startswith(("#", "jaxenv.mjx."))}  # tests/suites has MJX.
    found = {
        *public_api.of_modules(PUBLIC),
        *public_api.of_envs([*BUILT_IN_IDS, "ALE/Alien-v5", "AlienNoFrameskip-v4"]),
        *public_api.of_command(),
    }
    changes = [f"{'not listed' if line in found else 'listed    '}  {line}" for line in sorted(listed ^ found)]
    assert not changes, "\n".join(["jaxenv differs from tests/public_api.txt:", *changes])
