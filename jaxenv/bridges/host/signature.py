"""What a bridge carries, which JAX must know before the first step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import GymSpace, covers, space_like
from jaxenv.core.suggest import suggestion

Wanted: TypeAlias = Sequence[str] | Mapping[str, Any]  # Names in `info`, perhaps each with an example or a space.


class Signature(NamedTuple):
    observation_space: GymSpace
    action_space: GymSpace
    info: dict[str, GymSpace]
    info_in_obs: dict[str, GymSpace]
    num_agents: int | None = None
    guessed: frozenset[str] = frozenset()  # The entries of `info` whose dtypes come from a trial.

    @property
    def extends_a_dict(self) -> bool:
        return isinstance(self.observation_space, spaces.Dict)

    @property
    def full_observation_space(self) -> GymSpace:
        """The observation space, with the entries that come from `info`."""
        if not self.info_in_obs:
            return self.observation_space
        own = getattr(self.observation_space, "spaces", {}) if self.extends_a_dict else {"obs": self.observation_space}
        if both := own.keys() & self.info_in_obs.keys():
            raise ValueError(f"info_to_obs names {min(both)!r}, which the observation has already. Leave it out.")
        return spaces.Dict({**own, **self.info_in_obs})

    def full_observation(self, obs: Any, info: Mapping[str, Any]) -> Any:
        if not self.info_in_obs:
            return obs
        if missing := self.info_in_obs.keys() - info.keys():
            raise ValueError(f"info has no {min(missing)!r}. info_to_obs needs it after every reset and step.")
        return {**(obs if self.extends_a_dict else {"obs": obs}), **{name: info[name] for name in self.info_in_obs}}

    def check_spaces(self, observation_space: GymSpace, action_space: GymSpace) -> None:
        """Refuse an env whose spaces have changed, unless its observations still fit."""
        if action_space != self.action_space:
            raise _changed("action_space", self.action_space, action_space)
        if not covers(self.observation_space, observation_space):
            raise _changed("observation_space", self.observation_space, observation_space)


def _changed(name: str, offered: GymSpace, own: GymSpace) -> ValueError:
    return ValueError(
        f"The env's {name} has changed from {offered} to {own}, but JAX needs fixed spaces. Declare one that "
        "holds for every episode, in the env's constructor or on a wrapper."
    )


def needs_examples(*wanted: Wanted) -> bool:
    return any(names and not isinstance(names, Mapping) for names in wanted)


def info_spaces(wanted: Wanted, seen: Mapping[str, Any], option: str) -> dict[str, GymSpace]:
    """A space for each wanted entry, from the user's example or else from the `info` that was seen."""
    examples = wanted if isinstance(wanted, Mapping) else seen
    for name in wanted:
        if name not in examples:
            hint = suggestion(name, map(str, seen)) if seen else "It was empty."
            raise ValueError(
                f"{option} names {name!r}, which was not in the env's info at a first reset and step. {hint} "
                f"If it comes only later, give an example of it: {option}={{{name!r}: 0.0}}."
            )
    return {name: space_like(examples[name], f"info[{name!r}]") for name in wanted}
