import gym3
import numpy as np
import pytest

import jaxenv
from tests.exports.test_gymnasium import make_source
from tests.helpers import equal, run_export_snippet


@pytest.mark.parametrize("kind", ["native", "wrapped", "bridged"])
def test_observe_and_info(kind):
    envs = jaxenv.to_gym3(make_source(kind))
    assert envs.observe()[2].all()
    endings = []
    for expected in ([1, 1, 1], [0, 2, 2], [1, 0, 0]):
        envs.act(np.zeros(3, int))
        envs.observe()[1][:] = 99  # The caller's own copy.
        reward, obs, first = envs.observe()
        equal([reward, obs[:, 0], first], [[1, 1, 1], expected, np.equal(expected, 0)])
        endings += [(x["terminated"], x["truncated"], x["final_obs"][0]) for x in envs.get_info() if "final_obs" in x]
    assert endings == [(True, False, 2), (True, True, 3), (False, True, 3)]


def test_under_gym3s_wrappers():
    def part(seed):
        envs = jaxenv.make_vec("CartPole-v1", 2, render_size=(8, 8))
        envs = jaxenv.wrappers.TransformObservation(envs, lambda obs: {"state": obs})
        return jaxenv.to_gym3(envs, seed=seed, render_mode="rgb_array")

    envs = gym3.AsynchronousWrapper(gym3.ExtractDictObWrapper(gym3.ConcatEnv([part(0), part(0)]), "state"))
    envs.act(np.array([0, 1, 0, 1]))
    _, obs, _ = envs.observe()
    equal(obs[:2], obs[2:])
    assert envs.ac_space == gym3.types.discrete_scalar(2)
    assert [info["rgb"].shape for info in envs.get_info()] == [(8, 8, 3)] * 4


def test_the_manuals_snippet():
    assert run_export_snippet("gym3")["reward"].sum() == 16
