"""What goes wrong in a bridge, in a form that can cross between processes."""

import contextlib
import pickle
import traceback
from typing import NamedTuple

import cloudpickle


class BridgeError(RuntimeError):
    """A bridge refused a call, or an env or a worker behind it failed.

    If an env raised, this is an instance of that exception's class too.
    """

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""  # KeyError, for one, would show its repr.


class Fault(NamedTuple):
    """An exception that an env raised."""

    summary: str
    traceback: str
    pickled_class: bytes | None
    instance: int | None = None

    @classmethod
    def of(cls, error: BaseException, instance: int | None, activity: str) -> "Fault":
        culprit = "The envs" if instance is None else f"Instance {instance}"
        summary = f"{culprit} raised {type(error).__name__} in {activity}: {error}"
        pickled_class = None
        with contextlib.suppress(Exception):
            pickled_class = cloudpickle.dumps(type(error))
        return cls(summary, "".join(traceback.format_exception(error)), pickled_class, instance)

    def error(self) -> BridgeError:
        message = f"{self.summary}\n\n{self.traceback}"
        with contextlib.suppress(Exception):  # Not every class can be loaded here, or joined with ours.
            original = pickle.loads(self.pickled_class or b"")
            if issubclass(original, Exception) and not issubclass(original, StopIteration):
                joined = type("BridgeError", (BridgeError, original), {"__module__": "jaxenv", **_PLAIN_METHODS})
                error: BridgeError = joined(message)
                return error
        return BridgeError(message)


_PLAIN_METHODS = {
    "__init__": BaseException.__init__,  # The original's may want other arguments.
    "__reduce__": lambda error: (BridgeError, error.args),
}
