"""Private copies of the global random generators, for envs that draw from `np.random` or `random`."""

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

_WATCHED_CALLS = 16  # Swapping costs more than a cheap env's step, so it ends if an env has drawn nothing by then.


class GlobalRandom:
    """Keeps an instance's draws apart from those of the others in its process, and from the caller's."""

    def __init__(self, seed: int) -> None:
        self._numpy: Any = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()
        self._untouched = self._digest()
        self._calls = 0
        self.needed = True

    @contextlib.contextmanager
    def swapped_in(self) -> Iterator[None]:
        outer_numpy, outer_python = np.random.get_bit_generator(), random.getstate()
        np.random.set_bit_generator(self._numpy)
        random.setstate(self._python)
        try:
            yield
        finally:
            self._python = random.getstate()
            np.random.set_bit_generator(outer_numpy)
            random.setstate(outer_python)
        self._calls += 1
        if self._calls == _WATCHED_CALLS:
            self.needed = self._digest() != self._untouched

    def _digest(self) -> int:
        state = self._numpy.state["state"]
        return hash((state["key"].tobytes(), state["pos"], self._python))


def seed_globals(seed: int) -> None:
    """For a worker's own generators, which serve any env that first draws later than that."""
    np.random.seed(seed)
    random.seed(seed)


def digest_of_globals() -> int:
    """A number that follows from the caller's `np.random.seed`, found without drawing."""
    return int(np.random.Generator(copy.deepcopy(np.random.get_bit_generator())).integers(2**31))
