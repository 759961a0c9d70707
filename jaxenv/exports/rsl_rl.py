"""A VectorEnv as RSL-RL's VecEnv."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from jaxenv.core.timestep import OVER_THE_REPEATS, is_game_over
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, check_single_agent, check_vector_env
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.driver import Driver, Outcome
from jaxenv.exports.groups import in_groups, vector_actions
from jaxenv.loops.info import checked_names, summands
from jaxenv.wrappers.entries import PRIVILEGED_STATE
from jaxenv.wrappers.layers import action_repeat, changing_unwrapped_state


class RslRlEnvs(Guarded, VecEnv):
    def __init__(self, envs: VectorEnv, seed: int | None, device: Any, sum_info: Sequence[str]) -> None:
        check_vector_env(envs)
        check_single_agent(envs, "An export")
        self.num_envs, (self.num_actions,) = envs.num_envs, vector_actions(envs, "RSL-RL").shape
        self.device, self.cfg = torch.device(device), {"envs": repr(envs), "seed": seed}
        self._sum_info = checked_names("sum_info", sum_info)
        envs = in_groups(envs._summing(self._sum_info), channels_first=True)
        self._driver = Driver(envs, jax_arrays=self.device.type != "cpu")
        with torch.inference_mode(False):  # So that it can be written to in any mode.
            self._buffer = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        self.reset(seed=seed)
        self._guard(self._driver.env)

    @property
    def obs_groups(self) -> dict[str, list[str]]:
        """For the runner's configuration. Only the critic reads `privileged_state`, and then nothing else."""
        shown = [name for name in self._obs if name != PRIVILEGED_STATE]
        return {"actor": shown, "critic": [PRIVILEGED_STATE] if PRIVILEGED_STATE in self._obs else list(shown)}

    @property
    def max_episode_length(self) -> int:
        if self._driver.envs.max_episode_steps is None:
            raise AttributeError("These envs have no time limit. Make them with max_episode_steps.")
        return self._driver.envs.max_episode_steps

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The steps that count towards each instance's time limit. The next step follows what is written here."""
        return self._buffer

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: Any) -> None:
        if (lengths := torch.as_tensor(lengths)).shape != self._buffer.shape:
            raise ValueError(f"episode_length_buf must have shape ({self.num_envs},), but got {tuple(lengths.shape)}.")
        self._buffer.copy_(lengths)

    @property
    def unwrapped(self) -> Self:
        return self

    @property
    def step_dt(self) -> float:
        """The seconds in one step, by which RSL-RL scales the reward for curiosity."""
        return float(self._driver.get_attr("dt", [0])[0]) * action_repeat(self._driver.envs)

    def get_observations(self) -> TensorDict:
        return self._tensors(self._obs)

    def reset(self, *, seed: int | None = None) -> tuple[TensorDict, dict[str, Any]]:
        self._obs = self._driver.reset(seed)
        self._note_lengths(np.zeros(self.num_envs, int))
        self._skipped = np.zeros(self.num_envs, int)  # The steps that a write to the buffer has added.
        self._sums = {name: np.zeros(self.num_envs) for name in self._sum_info}
        return self.get_observations(), {}

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        self._follow_the_buffer()
        ts = self._driver.step(torch.as_tensor(actions).detach().float().cpu().numpy())
        done, self._driver.waiting = self._driver.waiting, np.zeros(self.num_envs, bool)
        self._obs, is_over = ts.obs, np.asarray(is_game_over(ts))
        self._note_lengths(np.where(is_over, 0, ts.episode_length))
        extras: dict[str, Any] = {"time_outs": self._tensor(done & ~np.asarray(ts.terminated))}
        if done.any():
            extras["final_obs"] = self._tensors(ts.final_obs)
        for name, x in summands(ts.info, self._sum_info, (self.num_envs,)).items():
            self._sums[name] += np.asarray(x)
        if is_over.any():
            extras["log"] = self._log(ts, is_over)
            for total in (self._skipped, *self._sums.values()):
                total[is_over] = 0
        return self.get_observations(), self._tensor(ts.reward).float(), self._tensor(done), extras

    def close(self) -> None:
        self._driver.envs.close()

    def _note_lengths(self, lengths: np.ndarray) -> None:
        self._lengths = lengths
        self._buffer.copy_(torch.from_numpy(lengths))

    def _follow_the_buffer(self) -> None:
        wanted = self._buffer.cpu().numpy().copy()
        if np.array_equal(wanted, self._lengths):
            return
        if self._driver.bridge:
            self._note_lengths(self._lengths)
            raise ValueError(
                "A Gym env counts its own steps, so episode_length_buf cannot be set for bridged envs. "
                "Leave out init_at_random_ep_len."
            )
        if wanted.min() < 0 or wanted.max() >= np.iinfo(np.int32).max:
            raise ValueError(f"episode_length_buf counts steps, but has values from {wanted.min()} to {wanted.max()}.")
        self._driver.change(_with_lengths, wanted.astype(np.int32))
        self._skipped += wanted - self._lengths

    def _log(self, ts: Outcome, is_over: np.ndarray) -> dict[str, torch.Tensor]:
        """A value for each episode that has ended: its raw totals, and the numbers in its last `info`."""
        numbers = {f"Last/{name}": x for name, x in ts.info.items() if not name.startswith(OVER_THE_REPEATS)}
        totals = {"return": ts.episode_return, "length": np.asarray(ts.episode_length) - self._skipped, **self._sums}
        numbers |= {f"Episode/{name}": x for name, x in (totals | {"untrusted": np.asarray(ts.status) != 0}).items()}
        return {
            name: torch.tensor(np.asarray(x, np.float32)[is_over])
            for name, x in numbers.items()
            if getattr(x, "shape", None) == (self.num_envs,)
        }

    def _tensors(self, obs: PyTree) -> TensorDict:
        return TensorDict({name: self._tensor(x) for name, x in obs.items()}, [self.num_envs], self.device)

    def _tensor(self, array: Any) -> torch.Tensor:
        """The caller's own copy. What lies on one GPU does not pass through the host."""
        if isinstance(array, jax.Array) and [device.platform for device in array.devices()] in (["cpu"], ["gpu"]):
            return torch.from_dlpack(array).to(self.device, copy=True)
        return torch.from_numpy(np.array(array)).to(self.device)


def _with_lengths(envs: VectorEnv, state: PyTree, lengths: jax.Array) -> PyTree:
    of_worlds = lengths.reshape(envs.unwrapped.num_envs, -1).max(axis=1)  # A world's agents end together.
    return changing_unwrapped_state(state, lambda native: native._replace(episode_length=of_worlds))
