"""Someone else's vector env as an engine, whichever way it resets."""

import abc
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from jaxenv.bridges.host.engine import Engine
from jaxenv.bridges.host.errors import BridgeError, Fault
from jaxenv.bridges.host.global_random import States, seed_globals, seeded, swapped_in
from jaxenv.bridges.host.guesses import InfoSamples, named_only
from jaxenv.bridges.host.gym_spaces import GymSpace, members, plain_space
from jaxenv.bridges.host.label import read_label
from jaxenv.bridges.host.signature import Signature, Wanted, needs_examples
from jaxenv.bridges.host.table import Column, Layout, Table

Info = Mapping[str, Any]


def vector_engine(envs: Any, info_keys: Wanted, x64: bool) -> Engine:
    """Refuses a vector env whose transitions cannot be had without a dummy step."""
    if isinstance(envs, VectorWrapper):
        raise TypeError(
            f"{type(envs).__name__} is a vector wrapper, which may miss a partial reset or a final observation. "
            "Pass envs.unwrapped, and wrap the result with jaxenv.wrappers."
        )
    if not all(hasattr(envs, name) for name in ("num_envs", "single_observation_space", "single_action_space")):
        raise TypeError(
            f"Expected a vector env with Gymnasium's API, but got a {type(envs).__name__}. For single envs use "
            "from_gym, and for EnvPool envpool.make_gymnasium."
        )
    is_envpool = _is_a(envs, "EnvPoolMixin")
    if envs.is_async if is_envpool else getattr(envs, "batch_size", envs.num_envs) != envs.num_envs:
        raise ValueError("This vector env is asynchronous: its batch_size is not its num_envs. Leave batch_size out.")
    return (_EnvPoolEngine if is_envpool else _GymnasiumEngine)(envs, info_keys, x64)


class _VectorEngine(Engine):
    def __init__(self, envs: Any, info_keys: Wanted, x64: bool) -> None:
        self._envs, self.label = envs, read_label([envs, *getattr(envs, "envs", ())[:1]])
        with seeded(0):
            info, self._random = self._try_out(info_keys), States()
        observation_space = plain_space(envs.single_observation_space, "observation_space")
        action_space = plain_space(envs.single_action_space, "action_space")
        signature = Signature(observation_space, action_space, info, {}, guessed=named_only(info_keys))
        layout = Layout(signature, envs.num_envs, x64)
        self.table = Table(layout, bytearray(layout.num_bytes))

    def reset(self, ids: Sequence[int], seeds: Sequence[int] | None) -> None:
        self._guarded("reset", self._reset, np.array(ids), seeds)
        if seeds is not None:
            self._guarded("reset", self._check_spaces)

    def step(self, ids: Sequence[int], keep_final_frames: bool) -> None:
        self._guarded("step", self._step, np.array(ids))

    def send(self, ids: Sequence[int]) -> NoReturn:
        raise _needs_from_gym("send")

    def recv(self, count: int) -> NoReturn:
        raise _needs_from_gym("recv")

    def ask(self, name: str, ids: Sequence[int], arguments: Sequence[Any]) -> list[Any]:
        if name != "render":
            raise _needs_from_gym("PixelObservation" if name == "frames" else name)
        frames = [self._guarded(name, self._render, i) for i in ids]
        if any(np.ndim(frame) != 3 for frame in frames):
            raise BridgeError("render gave no RGB frame. Make the vector env with render_mode='rgb_array'.")
        return frames

    def close(self) -> None:
        self._envs.close()

    @abc.abstractmethod
    def _reset(self, ids: np.ndarray, seeds: Sequence[int] | None) -> None: ...

    @abc.abstractmethod
    def _step(self, ids: np.ndarray) -> None: ...

    @abc.abstractmethod
    def _render(self, i: int) -> Any: ...

    def _try_out(self, info_keys: Wanted) -> dict[str, GymSpace]:
        samples = InfoSamples(info_keys)
        if needs_examples(info_keys):
            infos = self._random_steps()
            samples.add(next(infos))
            samples.watch(infos)
        return samples.spaces(info_keys, "info_keys")

    def _random_steps(self) -> Iterator[Info]:
        """The first instance's `info` at each step, until an episode ends."""
        self._envs.reset()
        actions, done = batch_space(self._envs.single_action_space, self._envs.num_envs), False
        actions.seed(0)
        while not done:
            _, _, terminated, truncated, info = self._envs.step(actions.sample())
            yield {name: next(members(part)) for name, part in _without_masks(info).items()}
            done = bool(np.any(terminated) or np.any(truncated))

    def _check_spaces(self) -> None:
        """Gymnasium's vector envs keep the spaces that their envs were built with, so those envs are asked too."""
        envs = self._envs
        observation_space = plain_space(envs.single_observation_space, "observation_space")
        of_envs = envs.get_attr("action_space") if isinstance(envs, SyncVectorEnv | AsyncVectorEnv) else ()
        for action_space in (envs.single_action_space, *of_envs):
            self.table.signature.check_spaces(observation_space, plain_space(action_space, "action_space"))

    def _guarded(self, activity: str, method: Any, *arguments: Any) -> Any:
        try:
            with swapped_in(self._random) if isinstance(self._envs, SyncVectorEnv) else contextlib.nullcontext():
                return method(*arguments)
        except BridgeError:
            raise
        except Exception as error:
            raise Fault.of(error, None, activity).error() from None

    def _write_outcomes(self, ids: np.ndarray, reward: Any, terminated: Any, truncated: Any, info: Info) -> np.ndarray:
        """Returns where episodes ended, among these instances."""
        table = self.table
        _write([table.reward], ids, reward)
        table.terminated.array[ids], table.truncated.array[ids] = terminated, truncated
        self._write_info(ids, info, np.ones(len(ids), bool))
        return np.logical_or(terminated, truncated)

    def _write_info(self, ids: np.ndarray, info: Info, taken: np.ndarray) -> None:
        for name, columns in self.table.info.items():
            for column in columns:
                column.array[ids[taken]] = 0
            if name in info:
                present = taken & info.get(f"_{name}", True)
                _write(columns, ids[present], info[name], present)


class _GymnasiumEngine(_VectorEngine):
    """Gymnasium's API steps all instances or none. One that a mask left out is lost until it is reset."""

    def __init__(self, envs: Any, info_keys: Wanted, x64: bool) -> None:
        self._is_ale = _is_a(envs, "AtariVectorEnv")
        declared = getattr(envs, "autoreset_mode", None) or envs.metadata.get("autoreset_mode", "NextStep")
        mode = AutoresetMode(declared)
        self._resets_itself = mode is AutoresetMode.SAME_STEP
        known = self._is_ale or isinstance(envs, SyncVectorEnv | AsyncVectorEnv)
        self._takes_reset_mask = known or mode is AutoresetMode.DISABLED
        if not self._resets_itself and not self._takes_reset_mask:
            raise ValueError(
                f"{type(envs).__name__} spends a step on each reset, and is not known to reset single instances. "
                "Make it in the same-step mode or with vectorization_mode='sync', or use from_gym."
            )
        if self._is_ale and self._resets_itself and info_keys:
            raise ValueError(
                "In the same-step mode, ALE reports the next episode's info in place of the last step's. "
                "Use its next-step mode, or leave info_keys out."
            )
        super().__init__(envs, info_keys, x64)
        self._everyone, self._overrun = np.arange(envs.num_envs), np.zeros(envs.num_envs, bool)

    def _reset(self, ids: np.ndarray, seeds: Sequence[int] | None) -> None:
        if seeds is not None and isinstance(self._envs, SyncVectorEnv):
            seed_globals(seeds[0])
        self._start_episodes(ids, seeds)
        self._overrun[ids] = False

    def _start_episodes(self, ids: np.ndarray, seeds: Sequence[int] | None) -> None:
        partial = len(ids) < len(self._everyone)
        if partial and not self._takes_reset_mask:
            raise BridgeError(f"{type(self._envs).__name__} is not known to reset single instances. Use from_gym.")
        options = {"reset_mask": np.isin(self._everyone, ids)} if partial else None
        obs, _ = self._envs.reset(seed=None if seeds is None else self._seed_argument(ids, seeds), options=options)
        _write(self.table.obs, ids, obs, ids)

    def _seed_argument(self, ids: np.ndarray, seeds: Sequence[int]) -> Any:
        if self._is_ale:
            return np.array(seeds)
        if not isinstance(self._envs, SyncVectorEnv | AsyncVectorEnv):
            return seeds[0]  # All that Gymnasium's API promises to take.
        by_id = dict(zip(ids.tolist(), seeds, strict=True))
        return [by_id.get(i) for i in range(len(self._everyone))]

    def _step(self, ids: np.ndarray) -> None:
        if self._overrun[ids].any():
            raise BridgeError(
                f"Instance {ids[self._overrun[ids]][0]} was left out of a step, but {type(self._envs).__name__} cannot "
                "pause one. Reset it before it goes on, or use from_gym, as a mask that resumes or ActionRepeat needs."
            )
        self._overrun[:], self._overrun[ids] = True, False
        obs, reward, terminated, truncated, info = self._envs.step(self.table.read_actions(slice(None)))
        _write(self.table.obs, self._everyone, obs)
        done = self._write_outcomes(self._everyone, reward, terminated, truncated, info)
        if not (ended := np.flatnonzero(done)).size:
            return
        if self._resets_itself:
            for i in ended.tolist():
                self.table.write_obs(i, info["final_obs"][i], {}, final=True)
            self._write_info(self._everyone, info.get("final_info", {}), done)
        else:
            _write(self.table.final_obs, ended, obs, ended)
            self._start_episodes(ended, None)

    def _render(self, i: int) -> Any:
        with seeded(0):  # Looking must not change what happens next.
            return (self._envs.render() or {i: None})[i]


class _EnvPoolEngine(_VectorEngine):
    """EnvPool steps any subset. Its seeds are fixed when it is made."""

    def __init__(self, envs: Any, info_keys: Wanted, x64: bool) -> None:
        if envs.config.get("max_num_players", 1) > 1:
            raise ValueError("This EnvPool env has several players, and from_gym_vector takes envs with one.")
        super().__init__(envs, info_keys, x64)
        self.max_episode_steps = envs.config.get("max_episode_steps")

    def _reset(self, ids: np.ndarray, seeds: Sequence[int] | None) -> None:
        obs, info = self._envs.reset(ids)
        _write(self.table.obs, info["env_id"], obs)

    def _step(self, ids: np.ndarray) -> None:
        obs, reward, terminated, truncated, info = self._envs.step(self.table.read_actions(ids), ids)
        ids = info["env_id"]
        _write(self.table.obs, ids, obs)
        done = self._write_outcomes(ids, reward, terminated, truncated, info)
        if (ended := ids[done]).size:
            _write(self.table.final_obs, ended, obs, done)
            # Its own dummy step, since a reset would also end a game that has only lost a life.
            obs, *_, info = self._envs.step(self.table.read_actions(ended), ended)
            _write(self.table.obs, info["env_id"], obs)

    def _render(self, i: int) -> Any:
        return self._envs.render([i])[0]


def _write(columns: Sequence[Column], ids: np.ndarray, batch: Any, taken: Any = slice(None)) -> None:
    for column in columns:
        column.write_rows(ids, batch, taken)


def _is_a(value: Any, class_name: str) -> bool:
    """Like `isinstance`, without importing the class."""
    return any(cls.__name__ == class_name for cls in type(value).__mro__)


def _without_masks(info: Any) -> Any:
    """Gymnasium puts a mask `_name` beside each entry."""
    if not isinstance(info, Mapping):
        return info
    return {name: _without_masks(part) for name, part in info.items() if name[:1] != "_" or name[1:] not in info}


def _needs_from_gym(feature: str) -> BridgeError:
    return BridgeError(f"{feature} needs envs from from_gym. Those from from_gym_vector do not offer it.")
