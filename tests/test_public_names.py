"""These names are kept for good. Add to the list with care, and take nothing from it."""

import importlib
import re

import pytest

from tests.helpers import ROOT

PUBLIC = {
    "jaxenv": """
        BridgeError BridgedVectorEnv Env EnvCheckError Evaluation Profile TimeStep Trajectory VectorEnv VectorTimeStep
        check_env configure env_ids evaluate field from_gym from_gym_vector from_pettingzoo make make_vec profile
        register rollout rollout_async to_dm_env to_gym3 to_gymnasium to_gymnax to_sb3 to_tianshou vectorize
        driving planar planning realtime render spaces training wrappers
    """,
    "jaxenv.driving": "NearestSegments Road SegmentIndex Vehicles index_segments make_road pad_polylines",
    "jaxenv.planar": "PlanarEnv PlanarState load_model",
    "jaxenv.planning": "CEM MPPI Plan RandomShooting Simulation simulate",
    "jaxenv.realtime": "Batch Feed Logger Sampler load_recording play",
    "jaxenv.render": "Canvas save_gif",
    "jaxenv.spaces": "Box Dict Discrete MultiBinary MultiDiscrete Space Tuple from_gymnasium to_gymnasium",
    "jaxenv.training": "PPOConfig Run TrainedPolicy load train tuned_config",
    "jaxenv.wrappers": """
        ActionRepeat AgentsAsInstances CheckActions ClipAction FlattenObservation FrameStack NonFiniteGuard
        NormalizeObservation NormalizeReward PixelObservation RescaleAction StateObservation StickyAction
        TransformObservation TransformReward
    """,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_names_are_these_and_each_is_documented(name):
    module, manual = importlib.import_module(name), (ROOT / "docs/api.md").read_text()
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    for each in module.__all__:
        assert getattr(module, each).__doc__
        assert re.search(rf"`(jaxenv\.)?{each}\b", manual)
