"""Taking metrics without waiting. A thread would hold Python's lock while it formats them, so a process does that."""

import atexit
import contextlib
import importlib.util
import operator
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.struct import is_traced
from jaxenv.realtime.writer import CsvFile
from jaxenv.runtime.devices import check_cpu_back_end
from jaxenv.runtime.paths import local_path

_WRITER = Path(__file__).with_name("writer.py")
_SECONDS_BETWEEN_MESSAGES = 0.05
_NEW_WINDOWS_GROUP = 0x200
_PLAIN_TYPES = (float, int, type(None))  # They need no check, copy or conversion.


class Logger:
    """Writes metrics to a CSV file, for TensorBoard, or both. Closing waits until all are written.

    Args:
        csv: A file, which gets a row for each call of `log` and a column for each name. One that exists is added to.
        tensorboard: A folder for event files. It needs `pip install "jaxenv[tensorboard]"`.
        step_name: The name of the file's first column.
    """

    def __init__(
        self,
        *,
        csv: str | os.PathLike[str] | None = None,
        tensorboard: str | os.PathLike[str] | None = None,
        step_name: str = "step",
    ) -> None:
        csv, tensorboard = _local_text("csv", csv), _local_text("tensorboard", tensorboard)
        _prepare(csv, tensorboard, step_name)
        self._takes_arrays, self._step_name = tensorboard is not None, step_name
        self._rows: queue.SimpleQueue[Any] = queue.SimpleQueue()  # None ends it.
        self._closed, self._failure = False, ""
        command = [sys.executable, "-P", str(_WRITER), csv or "", tensorboard or "", step_name]
        # In a group of its own, Ctrl-C does not reach it, and it ends when its input does.
        apart: Any = {"process_group": 0} if os.name == "posix" else {"creationflags": _NEW_WINDOWS_GROUP}
        self._writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **apart)
        self._sender = threading.Thread(target=self._send, name="jaxenv logger", daemon=True)
        self._sender.start()
        atexit.register(self.close)

    def log(self, step: Any, metrics: Mapping[str, Any]) -> None:
        """Note these values, which need not have been computed yet. Any thread may call it, and a jitted loop too.

        A number goes to both outputs, and None leaves a cell empty. For TensorBoard alone, a uint8 array of shape
        [height, width, 3] is a picture, and any other array a histogram. Nested dicts give names like "loss/actor".
        """
        if self._closed:
            raise ValueError("This logger is closed. Log inside its with block, or make a new one.")
        self._raise_failure()
        if np.ndim(step) or not jnp.issubdtype(jnp.result_type(step), jnp.integer):
            raise TypeError(f"step must be one whole number, but got {step!r}.")
        named = {name: self._checked(name, value) for name, value in _flattened(metrics)}
        if is_traced((step, named)):
            check_cpu_back_end("Logging inside jit", "return the values and log them outside")
            self._put_when_run(step, named)
        else:
            self._put(step, named.items())

    def close(self) -> None:
        """Wait until all is written, and stop the writer. Calling it again is harmless."""
        if not self._closed:
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # That is for whoever reads the loop's results.
                jax.effects_barrier()
            self._closed = True
            self._rows.put(None)
        self._sender.join()
        atexit.unregister(self.close)
        self._raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _checked(self, name: str, value: Any) -> Any:
        if name == self._step_name:
            raise ValueError(f"{name!r} is the first column's name. Rename the metric, or pass another step_name.")
        if type(value) in _PLAIN_TYPES:
            return value
        array = value if isinstance(value, jax.Array) else np.asarray(value)
        if array.dtype != bool and not jnp.issubdtype(array.dtype, jnp.number):
            raise TypeError(f"{name!r} must be a number or an array of them, but is {value!r}.")
        if array.ndim and not self._takes_arrays:
            raise ValueError(f"{name!r} has shape {array.shape}. Log its mean, or pass tensorboard= for a histogram.")
        return array

    def _put_when_run(self, step: Any, named: dict[str, Any]) -> None:
        """Python's and NumPy's numbers stay on the host, since JAX would cut them to 32 bits."""
        values = [step, *named.values()]
        known = {i: _copy(value) for i, value in enumerate(values) if not isinstance(value, jax.Array)}

        def put(computed: dict[int, Any]) -> None:
            step, *rest = (value for _, value in sorted((known | computed).items()))
            self._put(step, zip(named, rest, strict=True))

        jax.debug.callback(put, {i: value for i, value in enumerate(values) if i not in known})

    def _put(self, step: Any, items: Any) -> None:
        self._rows.put((_copy(step), time.time(), {name: _copy(value) for name, value in items}))

    def _send(self) -> None:
        assert self._writer.stdin is not None
        try:
            while rows := self._next_rows():
                pickle.dump(list(map(_on_host, rows)), self._writer.stdin, pickle.HIGHEST_PROTOCOL)
                self._writer.stdin.flush()
                time.sleep(_SECONDS_BETWEEN_MESSAGES)
        except BrokenPipeError:
            pass  # The writer says why.
        except Exception as error:
            self._failure = str(error)
        complaint = self._writer.communicate()[0].decode().strip()
        if self._writer.returncode:
            self._failure = complaint or f"Its process ended with code {self._writer.returncode}."

    def _next_rows(self) -> list[Any]:
        """All the rows that have come, after waiting for one. There are none at the end."""
        rows = [self._rows.get()]
        while rows[-1] is not None and not self._rows.empty():
            rows.append(self._rows.get())
        if rows[-1] is None:
            self._rows.put(rows.pop())
        return rows

    def _raise_failure(self) -> None:
        if self._failure:
            raise OSError(f"The log could not be written. {self._failure}")


def _local_text(name: str, path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else str(local_path(name, path))


def _prepare(csv: str | None, tensorboard: str | None, step_name: str) -> None:
    """What would fail in the writer fails here, at once."""
    if csv is None and tensorboard is None:
        raise ValueError("Say where to log: Logger(csv='metrics.csv'), Logger(tensorboard='logs'), or both.")
    if tensorboard is not None:
        check_tensorboard()
        Path(tensorboard).mkdir(parents=True, exist_ok=True)
    if csv is not None:
        path = Path(csv)
        if path.exists() and not path.is_file():
            raise OSError(f"csv must be the path of an ordinary file, but is {csv!r}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
        CsvFile(path, step_name)


def check_tensorboard() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise ImportError(
            'Logging for TensorBoard needs tensorboardX. Install it with `pip install "jaxenv[tensorboard]"`.'
        )


def _flattened(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must be a dict from names to values, but got {metrics!r}.")
    for name, value in metrics.items():
        yield from _flattened(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(f"{prefix}{name}", value)]


def _copy(value: Any) -> Any:
    """The caller may change or donate its array. One that is still being computed is copied on its device."""
    if type(value) in _PLAIN_TYPES:
        return value
    is_pending = isinstance(value, jax.Array) and not value.is_ready()  # type: ignore[attr-defined]
    return jnp.copy(value) if is_pending else np.array(value)


def _on_host(row: tuple[Any, float, dict[str, Any]]) -> tuple[int, float, dict[str, Any]]:
    step, when, values = row
    return operator.index(step), when, {name: _plain(value) for name, value in values.items()}


def _plain(value: Any) -> Any:
    """What the writer can read without JAX's number types."""
    if type(value) in _PLAIN_TYPES:
        return value
    array = np.asarray(value)
    array = array.astype(np.float32) if array.dtype.kind == "V" else array.astype(int) if array.dtype == bool else array
    return array[()]
