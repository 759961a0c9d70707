"""The user's objects on their way to or from an env."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle


class Pickled:
    """A value that can pass between processes.

    Calling it gives the value itself in this process, and a new copy each time in a worker, so the instances of one
    worker share no more than those of two.
    """

    def __init__(self, value: Any) -> None:
        self._value = value

    def __call__(self) -> Any:
        return self._value

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return functools.partial, (pickle.loads, self.payload)

    @functools.cached_property
    def payload(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self._value))
        except Exception as error:
            raise TypeError(
                f"{self._value!r} cannot pass between processes ({error}). Create such things inside the env and "
                "keep them there, or pass num_workers=0."
            ) from error
