"""What the envs tell stored runs. `import jaxenv` loads this, so it leaves JAX alone."""

from __future__ import annotations

import abc
import pkgutil
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from jaxenv.core import registry

if TYPE_CHECKING:
    from jaxenv.core.env import Env

A = TypeVar("A")

# For each field that a state once had, its name today, or None if it is gone. A line applies only at a place where
# today's state lacks the old name and has the new one, so a user's field of the same name is left alone.
RENAMED_FIELDS: dict[str, str | None] = {
    "contact_overflow": None,  # It was never set between steps.
    "footholds": "contact_caches",
    "footings": "contact_caches",
    "reach": "aabb",
    "touches": "contacts",
}

FAMILIES: dict[str, str] = {}  # By the name that run folders use, each `Family` as "module:Class".


class UnknownFormat(Exception):
    """A later release wrote the run. The message completes the sentence "The run has ..."."""


def checked_version(stored: Mapping[str, Any], what: str, newest: int) -> int:
    version: int = stored["format_version"]
    if version not in range(1, newest + 1):
        raise UnknownFormat(f"{what} {version!r}, and this jaxenv reads up to version {newest}")
    return version


class Family(abc.ABC, Generic[A]):
    """How runs keep the envs of a family that read a file, which may change or go.

    What a run stores of the file is its *asset*, such as a robot's model or a ROM's checksum. Its type is the family's.
    """

    package: str  # The family's envs are the classes in this package, and their subclasses.
    keyword: str  # The parameter that names the file.
    noun: str  # What messages call the asset.
    format_version: int  # Of what `to_stored` gives.
    picture_keywords: frozenset[str] = frozenset()  # They name files that only pictures need.
    own_keywords: frozenset[str] = frozenset()  # The original tasks do not take these, and they change no transition.

    @abc.abstractmethod
    def asset_of(self, env: Any) -> A | None:
        """What a run must store of this env besides its id and parameters, if anything."""

    @abc.abstractmethod
    def to_stored(self, asset: A) -> Any:
        """The asset as JSON's types, and NumPy's arrays for large tables."""

    @abc.abstractmethod
    def from_stored(self, stored: Any, format_version: int) -> A:
        """Read what `to_stored` gave, in this version or an earlier one."""

    def without_pictures(self, asset: A) -> A:
        """What is enough of the asset for a run that observes no pictures."""
        return asset

    def is_same(self, a: A, b: A) -> bool:
        return a == b

    def make(self, asset: A, env_id: str, /, **parameters: Any) -> Env:
        """Build a run's env. An asset that can take the place of the file does so here."""
        return registry.make(env_id, **parameters)

    def current_parameters(
        self, env_id: str, parameters: Mapping[str, Any], env_fields: Mapping[str, str], asset: A | None
    ) -> dict[str, Any]:
        """The parameters that make a stored run's task today, even where `make` refuses the stored ones."""
        return dict(parameters)

    def draws_as_stored(self, env: Any, env_fields: Mapping[str, str]) -> bool:
        """Whether the env's pictures are still those of the release that stored these fields of a run."""
        return True

    def current_fields(self, env_fields: Mapping[str, str]) -> dict[str, str]:
        """A stored run's `env_fields`, of any family, without those of this one whose meaning has changed."""
        return dict(env_fields)


def families() -> dict[str, Family[Any]]:
    return {name: pkgutil.resolve_name(entry_point)() for name, entry_point in FAMILIES.items()}


def family_of(env: object) -> str | None:
    return _family_with(cls.__module__ for cls in type(env).__mro__)


def family_of_id(env_id: str) -> str | None:
    """The family of a registered id. No module that the id names is imported."""
    entry = registry.REGISTRY.get(env_id)
    return None if entry is None else _family_with([entry.name.partition(":")[0]])


def _family_with(modules: Iterable[str]) -> str | None:
    prefixes = {name: f"{family.package}." for name, family in families().items()}
    return next((name for module in modules for name in prefixes if module.startswith(prefixes[name])), None)
