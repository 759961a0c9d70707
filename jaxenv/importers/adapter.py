"""What an importer says about its suite."""

import abc
import dataclasses
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree

NEVER = 2**31 - 1  # As a time limit.


class Settings(NamedTuple):
    """What may differ between the Envs that hold one adapter."""

    parameters: Mapping[str, PyTree]
    limit: int | None  # None only if the adapter has none.


class Adapter(abc.ABC):
    """A suite's env, in our terms. Its keys are plain arrays, as the suites were written for.

    Attributes:
        params: The suite's pytree of parameters, whose fields become the Env's.
        limit: The time limit, if `step` leaves it to `vectorize`.
        built_in_limit: Otherwise, if it is known, the suite's keyword for the limit that it applies, and the value.
        paths_read: The leaves of the parameters that `reset` or `step` reads, once they have been looked for.
        unread_remedy: What to do about a parameter that they do not read, as a sentence without its full stop.
    """

    params: Any = None
    limit: int | None = None
    built_in_limit: tuple[str, int] | None = None
    num_agents: int | None = None
    paths_read: frozenset[str] | None = None
    unread_remedy = "Leave that as it is"

    def __init__(self, env: Any) -> None:
        self.env, self.name = env, type(env).__name__
        self.identity: Hashable = object()  # Nothing tells whether two of a suite's objects do the same.

    @staticmethod
    @abc.abstractmethod
    def names() -> Sequence[str]:
        """The suite's own ids."""

    @classmethod
    @abc.abstractmethod
    def make(cls, name: str, /, **keywords: Any) -> Self: ...

    @abc.abstractmethod
    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]: ...

    @abc.abstractmethod
    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]: ...

    @abc.abstractmethod
    def action_space(self, settings: Settings) -> Space: ...

    def declared_observations(self, settings: Settings) -> Space | None:
        """The suite's own space.

        Only its bounds are used, since suites often declare other shapes and dtypes than they give.
        """
        return None

    def parameters(self) -> dict[str, PyTree]:
        return fields_with_leaves(self.params)

    def default_parameters(self) -> dict[str, PyTree]:
        """The parameters that the env would have if the user had set none."""
        return self.parameters()

    @property
    def origin(self) -> str:
        """Where the env comes from, for its `repr`."""
        return type(self).__name__

    def chosen_keywords(self) -> dict[str, Any]:
        """The keywords of `make` that it has settled itself."""
        return {}

    def check_parameters(self, parameters: Mapping[str, PyTree]) -> None:  # noqa: B027 (few suites need it)
        """Refuse values that make no task. Any of them may be traced."""

    def render_camera(self, settings: Settings, state: PyTree, camera: Any, size: Any, kind: str) -> jax.Array:
        """As that of a `MujocoEnv`. The Env can be drawn only if a subclass overrides this."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Adapter) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


def fields_with_leaves(params: Any) -> dict[str, PyTree]:
    """The fields of a dataclass that JAX traces."""
    return {path[0].name: getattr(params, path[0].name) for path, _ in jax.tree.leaves_with_path(params)}


def split_keywords(keywords: Mapping[str, Any], params: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords for the env's constructor, and those that name a field of its parameters."""
    names = {spec.name for spec in dataclasses.fields(params)}
    of_params = {name: value for name, value in keywords.items() if name in names}
    return {name: value for name, value in keywords.items() if name not in names}, of_params


def check_kind(env: Any, kind: Any, importer: str, example: str) -> None:
    """Most suites' wrappers forward the calls that we make, so they would silently have no effect."""
    if not isinstance(env, kind):
        raise TypeError(
            f"{importer} takes one of the suite's envs without wrappers, as {example} gives, but got a "
            f"{type(env).__name__}. Wrap the result of vectorize with jaxenv.wrappers instead."
        )


def check_no_loop_wrappers(env: Any, inner_names: Collection[str]) -> None:
    for layer in layers(env, inner_names):
        if any(word in type(layer).__name__ for word in ("AutoReset", "Vmap", "EpisodeWrapper")):
            raise ValueError(
                f"This env is inside {type(layer).__name__}. Leave that wrapper out: vectorize does the batching, the "
                "time limit, the resets and the randomisation."
            )


def layers(env: Any, inner_names: Collection[str]) -> Iterator[Any]:
    """An env and all that it wraps, from the outside in."""
    yield env
    for name in vars(env).keys() & set(inner_names):
        yield from layers(vars(env)[name], inner_names)
