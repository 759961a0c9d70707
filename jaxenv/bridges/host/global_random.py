"""Private copies of the global random generators, for envs that draw from `np.random` or `random`.

Any step may be the first to draw, so an instance's copies are swapped in for every one. `getstate` and its like take
longer than a cheap env's step, so the states are copied as bytes wherever they are found in the generators' memory.
"""

import contextlib
import copy
import ctypes
import random
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]
_NUMPY: Any = np.random.normal.__self__  # type: ignore[attr-defined]
_IN_USE = threading.RLock()  # Two bridges in one process may step on two threads.


class PortableStates:
    """A state of both generators, kept through their public functions. It begins as the one that they have."""

    def __init__(self) -> None:
        self.store()

    def load(self) -> None:
        np.random.set_bit_generator(self._bits)
        np.random.set_state(self._numpy)
        random.setstate(self._python)

    def store(self) -> None:
        self._bits, self._python = np.random.get_bit_generator(), random.getstate()
        self._numpy = np.random.get_state(legacy=False)


class ByteStates:
    """Like `PortableStates`, but faster.

    Both generators draw normal numbers in pairs, so a state includes the one that is left.
    """

    def __init__(self) -> None:
        self.store()

    def load(self) -> None:
        np.random.set_bit_generator(self._bits)
        _NUMPY_NORMAL.raw, _PYTHON_WORDS.raw, _PYTHON.gauss_next = self._rest

    def store(self) -> None:
        self._bits = np.random.get_bit_generator()
        self._rest = _NUMPY_NORMAL.raw, _PYTHON_WORDS.raw, _PYTHON.gauss_next


def _memory(target: object, probe: object, content: bytes) -> Any:
    """The part of `target`'s memory in which `probe`, of the same class, holds `content`. None if there is none."""
    offset = ctypes.string_at(id(probe), type(probe).__basicsize__).find(content)
    is_found = offset >= 0 and type(target) is type(probe)
    return (ctypes.c_char * len(content)).from_address(id(target) + offset) if is_found else None


def _python_words() -> Any:
    *words, position = (probe := random.Random(0)).getstate()[1]
    return _memory(_PYTHON, probe, struct.pack(f"i{len(words)}I", position, *words))


def _numpy_normal() -> Any:
    (probe := np.random.RandomState(0)).normal()
    state: Any = probe.get_state(legacy=False)
    return _memory(_NUMPY, probe, struct.pack("id", state["has_gauss"], state["gauss"]))


_PYTHON_WORDS, _NUMPY_NORMAL = _python_words(), _numpy_normal()
States: type[PortableStates | ByteStates] = PortableStates if None in (_PYTHON_WORDS, _NUMPY_NORMAL) else ByteStates


@contextlib.contextmanager
def globals_put_back() -> Iterator[None]:
    """Restore the global generators on exit, so that any states may be loaded inside."""
    with _IN_USE:
        outer = States()
        try:
            yield
        finally:
            outer.load()


def seed_globals(seed: int) -> None:
    """Seed the global generators, NumPy's with a new bit generator, since stored states hold the old one."""
    np.random.set_bit_generator(np.random.MT19937(seed))
    random.seed(seed)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    with globals_put_back():
        seed_globals(seed)
        yield


@contextlib.contextmanager
def swapped_in(states: PortableStates | ByteStates) -> Iterator[None]:
    with globals_put_back():
        states.load()
        try:
            yield
        finally:
            states.store()


def digest_of_globals() -> int:
    """A number that follows from the caller's `np.random.seed`, found without drawing. It is 0 if there was none."""
    with _IN_USE:
        bits = copy.deepcopy(np.random.get_bit_generator())
    is_unseeded = isinstance(bits, np.random.MT19937) and bits.seed_seq is not None  # `np.random.seed` removes it.
    return 0 if is_unseeded else int(np.random.Generator(bits).integers(2**31))
