"""MuJoCo Playground."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from mujoco_playground import MjxEnv, registry

from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers import playground_physics
from jaxenv.importers.adapter import Settings, check_kind, fields_with_leaves
from jaxenv.importers.brax_like import BraxLike
from jaxenv.importers.playground_pictures import Stage
from jaxenv.mjx.data import converted
from jaxenv.mjx.model import LEAVES, put_model
from jaxenv.mjx.node import fields_of
from jaxenv.mjx.readings import check_sensors
from jaxenv.mjx.variation import check_values

_EPISODE_LENGTH = 1000  # That of its training wrapper.
_DRAWN = "domain_randomization"  # In a state's info, the fields of the model that were drawn for its episode.


class Playground(BraxLike):
    """A task on MJX, as it was written."""

    model_attribute = "_mjx_model"
    physics, origin = "mjx", "Playground on MJX"

    def __init__(self, env: Any, randomizer: Callable[..., Any] | None = None) -> None:
        inner = getattr(env, "unwrapped", env)
        check_kind(inner, MjxEnv, "from_playground", "registry.load(id, config_overrides={'impl': 'jax'})")
        _check_impl(inner.mjx_model.impl.value)
        config, self._randomizer = inner._config, randomizer
        super().__init__(env, config.get("episode_length", _EPISODE_LENGTH), config.get("action_repeat", 1))

    @staticmethod
    def names() -> Sequence[str]:
        suites = registry.dm_control_suite, registry.locomotion, registry.manipulation
        return [name for suite in suites for name in suite.ALL_ENVS]  # `registry.ALL_ENVS` lacks a user's own.

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        physics, is_randomized = keywords.pop("physics", "auto"), keywords.pop("domain_randomization", False)
        if is_randomized not in (True, False):
            raise TypeError(f"domain_randomization must be True or False, but is {is_randomized!r}.")
        _check_impl(keywords.pop("impl", "jax"))
        if "impl" in registry.get_default_config(name):  # The Aero hand's has none.
            keywords["impl"] = "jax"
        randomizer = registry.get_domain_randomizer(name) if is_randomized else None
        if is_randomized and randomizer is None:
            raise ValueError(
                f"Playground has no domain randomisation for {name}. Pass your own to vectorize's randomize."
            )
        adapter: Self = cls.on(physics, registry.load(name, config_overrides=keywords), randomizer)
        return adapter

    @staticmethod
    def on(physics: str, env: Any, randomizer: Callable[..., Any] | None = None) -> Any:
        """The adapter for a value of the keyword `physics`."""
        if physics not in ("auto", "jaxenv", "mjx"):
            raise ValueError(f"physics must be 'auto', 'jaxenv' or 'mjx', but is {physics!r}.")
        if physics != "mjx":
            try:
                return PlaygroundOnOurPhysics(env, randomizer)
            except (AttributeError, TypeError, ValueError) as error:  # A fault of the task's own comes up again below.
                if physics == "jaxenv":
                    error.add_note("To run this task on MJX, pass physics='mjx'.")
                    raise
        return Playground(env, randomizer)

    def chosen_keywords(self) -> dict[str, Any]:
        return {"physics": self.physics}

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        if self._randomizer is None:
            return super().reset(settings, key)
        key, for_model = jax.random.split(key)
        batch, axes = self._randomizer(self._model(settings), for_model[None])
        drawn = {name: _first_of(getattr(batch, name), x) for name, x in fields_with_leaves(axes).items()}
        state, obs = super().reset(_with(settings, drawn), key)
        return state.replace(info={**state.info, _DRAWN: drawn}), obs

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        return super().step(_with(settings, state.info[_DRAWN] if self._randomizer else {}), key, state, action)

    @contextlib.contextmanager
    def _model_of(self, settings: Settings) -> Iterator[None]:
        with super()._model_of(settings), _older_clip():
            yield


class PlaygroundOnOurPhysics(Playground):
    """The same code, whose calls of MJX reach `jaxenv.mjx`. It refuses a task that does not fit."""

    physics, origin = "jaxenv", "Playground on jaxenv's physics"
    unread_remedy = "If the physics should read it, make the env with physics='mjx'"

    def __init__(self, env: Any, randomizer: Callable[..., Any] | None = None) -> None:
        super().__init__(env, randomizer)
        # The task may have changed either of its two models since it made one from the other.
        self._ours = put_model(_with_mjxs_ctrlrange(self._innermost.mj_model, self.params)).replace(
            **fields_of(self.params)
        )
        self._calls = playground_physics.calls_for(self._trace_with)
        check_sensors(self._ours, self._calls.readings)

    def parameters(self) -> dict[str, PyTree]:
        return super().parameters() | {"opt": self._ours.opt}

    def check_parameters(self, parameters: Mapping[str, PyTree]) -> None:
        check_values(self._ours, {**vars(self._ours), **parameters})

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        state, obs = super().reset(settings, key)
        return state.replace(data=converted(state.data, self._calls.readings)), obs

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        state, ts = super().step(settings, key, state, action)
        is_trusted = (status := state.data.status) == 0
        return state, ts.replace(terminated=(ts.terminated != 0) & is_trusted, truncated=~is_trusted, status=status)

    def render_camera(self, settings: Settings, state: PyTree, camera: Any, size: Any, kind: str) -> jax.Array:
        return self._stage.draw({**settings.parameters, **state.info.get(_DRAWN, {})}, state.data, camera, size, kind)

    @functools.cached_property
    def _stage(self) -> Stage:
        return Stage.of(self._innermost.mj_model, self._ours)

    def _model(self, settings: Settings) -> Any:
        return self._ours.replace(**{name: x for name, x in settings.parameters.items() if name in LEAVES})

    @contextlib.contextmanager
    def _model_of(self, settings: Settings) -> Iterator[None]:
        with super()._model_of(settings), self._calls.in_place_of_mjx(self._innermost.mj_model):
            yield

    def _trace_with(self, calls: playground_physics.Calls) -> None:
        self._calls, settings = calls, Settings({}, self.limit)

        def first_step(key: jax.Array) -> None:
            self.step(settings, key, self.reset(settings, key)[0], self.action_space(settings).sample(key))

        jax.eval_shape(first_step, jax.random.PRNGKey(0))


def _with_mjxs_ctrlrange(mj_model: Any, mjx_model: Any) -> Any:
    """ALOHA's handover narrows its own limits through a view of the MjModel's, after MJX has taken its copy."""
    mj_model, theirs = copy.copy(mj_model), np.asarray(mjx_model.actuator_ctrlrange)
    np.copyto(mj_model.actuator_ctrlrange, theirs, where=mj_model.actuator_ctrlrange.astype(theirs.dtype) != theirs)
    return mj_model


@contextlib.contextmanager
def _older_clip() -> Iterator[None]:
    """Two tasks of Playground 0.2.0 give `jnp.clip` the keyword `a_max`, which JAX has since dropped."""

    def clip(*args: Any, a_max: Any = None, **keywords: Any) -> Any:
        return own(*args, **keywords | ({} if a_max is None else {"max": a_max}))

    own, jnp.clip = jnp.clip, clip  # type: ignore[assignment]
    try:
        yield
    finally:
        jnp.clip = own


def _with(settings: Settings, drawn: Mapping[str, PyTree]) -> Settings:
    return settings._replace(parameters={**settings.parameters, **drawn})


def _first_of(batch: PyTree, axes: PyTree) -> PyTree:
    """One instance of a batch that has these `in_axes`."""
    return jax.tree.map(
        lambda axis, x: x if axis is None else x.take(0, axis), axes, batch, is_leaf=lambda x: x is None
    )


def _check_impl(impl: str) -> None:
    if impl != "jax":
        raise ValueError(
            f"With impl={impl!r}, a batch shares its contact buffers, so its instances cannot be reset one by one. "
            "Load the env with config_overrides={'impl': 'jax'}."
        )
