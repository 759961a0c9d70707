"""The Env that holds an adapter. A subclass is made for each set of parameters, so that these are ordinary fields."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.struct import field, field_values, is_traced, with_fields
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree, as_array, is_key, same_structure
from jaxenv.importers.adapter import Adapter, Settings
from jaxenv.importers.spaces import fitted_space, in_plain_containers
from jaxenv.importers.unread import Parameters, check_changes_are_read, paths_read
from jaxenv.runtime.compat import WHILE_TRACING, MayCallLapack
from jaxenv.runtime.xla import without_empty_constants


class ImportedEnv(Env, MayCallLapack):
    _adapter: Adapter = field(static=True)
    _spaces: tuple[Space, Space] = field(static=True)

    _parameter_names: ClassVar[tuple[str, ...]] = ()
    _has_own_repr = True

    @property
    def num_agents(self) -> int | None:
        return self._adapter.num_agents

    @property
    def observation_space(self) -> Space:
        return self._spaces[0]

    @property
    def action_space(self) -> Space:
        return self._spaces[1]

    @jax.jit(inline=WHILE_TRACING)
    def reset(self, key: jax.Array) -> tuple[PyTree, PyTree]:
        state, obs = _reset(self._adapter, self._limit, self._parameters, key)
        # Many envs start with Python numbers, or with integers where a step gives floats.
        later, _ = jax.eval_shape(lambda: self._step(key, state, self.action_space.sample(key)))
        return _with_dtypes_of(later, state), self._conformed(obs)

    @jax.jit(inline=WHILE_TRACING)
    def step(self, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        next_state, ts = self._step(key, state, self.action_space.conform(action, "action"))
        return _with_dtypes_of(state, next_state), ts.replace(obs=self._conformed(ts.obs))

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        changed._check_effect(self._parameters, changes)
        return changed

    def __check_init__(self) -> None:
        self._adapter.check_parameters(self._parameters)
        self._check_limit()

    def _chosen_keywords(self) -> Mapping[str, Any]:
        return self._adapter.chosen_keywords()

    def _check_varied(self, draw: Callable[[jax.Array], Parameters]) -> None:
        def check(key: jax.Array) -> None:
            with jax.ensure_compile_time_eval():  # What is not drawn stays known, and so can be seen to be unchanged.
                values = draw(key)
            self._check_effect(self._parameters, values)

        self._check_limit()  # `vectorize` may have set it.
        jax.eval_shape(check, jax.random.key(0))

    def _check_effect(self, old: Parameters, new: Parameters) -> None:
        own = {name: value for name, value in new.items() if name in self._parameter_names}
        check_changes_are_read(self._adapter.name, old, own, self._paths_read, self._adapter.unread_remedy)

    def _paths_read(self) -> frozenset[str]:
        def first_step(parameters: Parameters) -> PyTree:
            env, key = with_fields(self, parameters), jax.random.key(0)
            state, obs = env.reset(key)
            return state, obs, env.step(key, state, env.action_space.sample(key))

        if self._adapter.paths_read is None:
            self._adapter.paths_read = paths_read(first_step, self._parameters)
        return self._adapter.paths_read

    def _check_limit(self) -> None:
        keyword, most = self._adapter.built_in_limit or (None, None)
        if most is not None and (self.max_episode_steps or 0) > most:
            raise ValueError(
                f"{self._adapter.name} ends its episodes itself after {most} steps, so max_episode_steps="
                f"{self.max_episode_steps} would have no effect. Set the suite's own {keyword} instead."
            )

    def __repr__(self) -> str:
        return f"{self._adapter.name}(from {self._adapter.origin}, max_episode_steps={self.max_episode_steps})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._parameter_names, field_values(self))  # Pickle cannot look the subclass up.

    @property
    def _parameters(self) -> dict[str, PyTree]:
        return {name: getattr(self, name) for name in self._parameter_names}

    @property
    def _limit(self) -> int | None:
        """Some rewards and observations are scaled by it, so the suite needs one even if episodes have none."""
        return self._adapter.limit and (self.max_episode_steps or self._adapter.limit)

    def _step(self, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        result: tuple[PyTree, TimeStep] = _step(self._adapter, self._limit, self._parameters, key, state, action)
        return result

    def _conformed(self, obs: PyTree) -> PyTree:
        return jax.tree.map(lambda x, part: x.astype(part.dtype), obs, as_tree(self.observation_space))

    def _settle_defaults(self, given: Collection[str]) -> None:
        """Bounds follow the parameters, as far as those are known."""
        if not is_traced(self._parameters):
            vars(self)["_spaces"] = _spaces_of(self._adapter, self._limit, self._parameters)


class DrawnEnv(ImportedEnv):
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)
    camera: str | int | None = field(default=None, static=True, kw_only=True)

    def render(self, state: PyTree) -> jax.Array:
        return self.render_camera(state)

    def render_camera(
        self, state: PyTree, camera: str | int | None = None, *, size: tuple[int, int] | None = None, kind: str = "rgb"
    ) -> jax.Array:
        camera, size = self.camera if camera is None else camera, self.render_size if size is None else size
        return self._adapter.render_camera(Settings(self._parameters, self._limit), state, camera, size, kind)


def as_env(adapter: Adapter) -> Env:
    taken = {*dir(ImportedEnv), *ImportedEnv.__dataclass_fields__}
    parameters = {name: value for name, value in adapter.parameters().items() if name not in taken}
    env = _rebuilt(
        tuple(parameters), {"_adapter": adapter, "_spaces": (), "max_episode_steps": adapter.limit} | parameters
    )
    env._check_effect(adapter.default_parameters(), parameters)
    return env


def _rebuilt(parameter_names: tuple[str, ...], values: Mapping[str, Any]) -> ImportedEnv:
    adapter = values["_adapter"]
    base = ImportedEnv if type(adapter).render_camera is Adapter.render_camera else DrawnEnv
    env: ImportedEnv = _class_with(adapter.name, parameter_names, base)(**values)
    return env


@functools.cache
def _class_with(name: str, parameter_names: tuple[str, ...], base: type) -> Any:
    fields = {each: field(static=False) for each in parameter_names}
    members = {"__annotations__": dict.fromkeys(parameter_names, Any), "__module__": __name__}
    return type(name, (base,), {**fields, **members, "_parameter_names": parameter_names})


def _spaces_of(adapter: Adapter, limit: int | None, parameters: Mapping[str, PyTree]) -> tuple[Space, Space]:
    _, obs = jax.eval_shape(lambda: _reset(adapter, limit, parameters, jax.random.key(0)))
    with jax.ensure_compile_time_eval():
        settings = Settings(parameters, limit)
        return fitted_space(obs, adapter.declared_observations(settings)), adapter.action_space(settings)


# These two are jitted so that a suite's code is traced once, and so that what it edits in a state is a copy. They
# are inlined, like their callers, so that `vectorize` sees any physics in them and makes kernels of the code around it.


@functools.partial(jax.jit, static_argnums=(0, 1), inline=WHILE_TRACING)
def _reset(adapter: Adapter, limit: int | None, parameters: PyTree, key: jax.Array) -> tuple[PyTree, PyTree]:
    state, obs = without_empty_constants(lambda: adapter.reset(Settings(parameters, limit), _plain_key(key)))
    return jax.tree.map(as_array, (state, in_plain_containers(obs)))


@functools.partial(jax.jit, static_argnums=(0, 1), inline=WHILE_TRACING)
def _step(adapter: Adapter, limit: int | None, parameters: PyTree, key: jax.Array, *arguments: PyTree) -> PyTree:
    state, ts = without_empty_constants(lambda: adapter.step(Settings(parameters, limit), _plain_key(key), *arguments))
    shape = () if adapter.num_agents is None else (adapter.num_agents,)
    return jax.tree.map(as_array, state), TimeStep(
        obs=in_plain_containers(ts.obs),
        reward=jnp.asarray(ts.reward, float).reshape(shape),
        terminated=jnp.asarray(ts.terminated, bool).reshape(()),
        truncated=jnp.asarray(ts.truncated, bool).reshape(()),
        info=in_plain_containers(ts.info),
        status=ts.status,
    )


def _plain_key(key: jax.Array) -> jax.Array:
    """What `jax.random.PRNGKey` would give, whose length depends on the default generator."""
    return jnp.resize(jax.random.key_data(key), jax.eval_shape(jax.random.PRNGKey, 0).shape)


def _with_dtypes_of(model: PyTree, state: PyTree) -> PyTree:
    if not same_structure(model, state):  # `vectorize` and `check_env` say where.
        return state
    return jax.tree.map(lambda like, x: x if is_key(x) else jnp.asarray(x, like.dtype), model, state)
