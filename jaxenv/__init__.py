"""Gymnasium's reinforcement-learning tasks as pure JAX functions.

Importing this builds no array, starts no back end and changes no JAX setting. Each name in `__init__.pyi` loads when
it is first used, so a bridge's workers, which import this package, do not load JAX.
"""

import lazy_loader

from jaxenv import envs as envs  # Registers the built-in ids.
from jaxenv import importers as importers  # And the names of other suites.
from jaxenv.core import registry as _registry
from jaxenv.exports import forks as _forks
from jaxenv.exports import gymnasium_ids as _gymnasium_ids

_forks.watch_for_forks()
for _env_id in _registry.env_ids():
    _gymnasium_ids.give_to_gymnasium(_env_id)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
