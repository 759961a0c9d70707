"""The interface that loops, wrappers and learners use: many instances that reset themselves."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.env import Env
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import brief
from jaxenv.core.struct import Struct
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree


@dataclasses.dataclass(frozen=True)
class Metadata:
    name: str  # Of the task's class, or of a Gym env's id without its version.
    render_fps: Any  # An int, or None if it depends on a parameter that is being traced.
    place: str  # Where the instances run, in words, for messages. It is not public.


class VectorEnv(Struct, abc.ABC):
    """Many instances of a task, with their random streams, time limit and auto-reset.

    Make one with `vectorize`, `make_vec` or `from_gym`. Its state is an opaque pytree of plain arrays.

    Attributes:
        num_envs: The number of instances.
        num_agents: None, or the length of the agent axis that leads the spaces and follows the reward's first axis.
        observation_space: The observations of one instance.
        action_space: The actions of one instance.
        max_episode_steps: The time limit, or None. Under `ActionRepeat`, each repeat counts as a step.
        mesh: The devices that the instances are split over, or None for the default device.
        metadata: The task's `name` and `render_fps`.
        unwrapped: These envs without their wrappers.
    """

    _has_own_repr = True

    if TYPE_CHECKING:  # Each may be a field or a property in a subclass.

        @property
        def num_envs(self) -> int: ...
        @property
        def num_agents(self) -> int | None: ...
        @property
        def observation_space(self) -> Space: ...
        @property
        def action_space(self) -> Space: ...
        @property
        def max_episode_steps(self) -> int | None: ...
        @property
        def mesh(self) -> jax.sharding.Mesh | None: ...
        @property
        def metadata(self) -> Metadata: ...
        @property
        def unwrapped(self) -> "VectorEnv": ...

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> tuple[PyTree, PyTree]:
        """Start every instance anew, and clear the wrappers' statistics. Returns the state and the observations."""

    @abc.abstractmethod
    def step(self, state: PyTree, actions: PyTree, mask: ArrayLike | None = None) -> tuple[PyTree, VectorTimeStep]:
        """Advance every instance, or those in `mask`, and reset the ones whose episode ends.

        An instance left out keeps its state and its random stream. It reports `active` false, its current
        observation and totals, reward 0, both flags false and zero `info`.
        """

    @abc.abstractmethod
    def reset_where(self, state: PyTree, mask: ArrayLike, key: jax.Array | None = None) -> tuple[PyTree, PyTree]:
        """Start the instances in `mask` anew. Returns the state and the observations of all instances.

        With a key their random streams restart as in `reset(key)`; without one they go on to their next episode.
        """

    @abc.abstractmethod
    def observe(self, state: PyTree) -> PyTree:
        """The current observations."""

    @abc.abstractmethod
    def instance(self, state: PyTree, i: ArrayLike) -> tuple[Env, PyTree]:
        """Instance `i` as a bare `Env` with its current episode's parameters, and its state."""

    def render(self, state: PyTree, i: ArrayLike = 0) -> jax.Array:
        """Draw instance `i` as a uint8 array of shape [height, width, 3]."""
        env, env_state = self.instance(state, i)
        return env.render(env_state)

    def send(
        self, state: PyTree, actions: PyTree, ids: ArrayLike | None = None, *, mask: ArrayLike | None = None
    ) -> PyTree:
        """Start a step of the instances `ids`, or of all, and return the new state without waiting.

        `actions` has a row for each id, and so has `mask`, which leaves rows out. Only for bare envs from `from_gym`.
        """
        raise _not_asynchronous(self)

    def recv(self, state: PyTree, batch_size: int) -> tuple[PyTree, jax.Array, VectorTimeStep]:
        """Wait for the first `batch_size` instances to finish what `send` started. Returns `state, ids, ts`."""
        raise _not_asynchronous(self)

    def frozen(self, state: PyTree, onto: "VectorEnv | None" = None) -> "VectorEnv":
        """The same wrappers with the statistics in `state` fixed, around the same unwrapped envs or around `onto`."""
        if onto is None:
            return self
        check_vector_env(onto, "onto")
        if (onto.observation_space, onto.action_space) != (self.observation_space, self.action_space):
            raise ValueError(
                f"onto must have the spaces of the unwrapped env, {self.observation_space} and {self.action_space}, "
                f"but has {onto.observation_space} and {onto.action_space}. Pass it without wrappers."
            )
        return onto

    def close(self) -> None:
        """Release what the envs hold outside JAX. Native envs hold nothing."""

    @property
    def _observes_by_statistics(self) -> bool:
        """Whether its observations depend on running statistics, which a reset clears."""
        return False

    def _summing(self, names: Sequence[str]) -> "VectorEnv":
        """The same envs with the same state. Where an action lasts several steps, `info` has these entries' sums."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        facts = [
            f"{self.num_envs:,} instance{'s' * (self.num_envs > 1)}"
            + f" of {self.num_agents} agents" * bool(self.num_agents),
            f"observations {brief(self.observation_space)}",
            f"actions {brief(self.action_space)}",
            f"time limit {self.max_episode_steps}" if self.max_episode_steps else "no time limit",
        ]
        return f"<{_layers(self)}: {', '.join(facts)}, {self.metadata.place}>"


def _layers(envs: Any) -> str:
    return envs.metadata.name if envs.unwrapped is envs else f"{type(envs).__name__}({_layers(envs.envs)})"


def check_vector_env(envs: object, name: str = "envs") -> None:
    if not isinstance(envs, VectorEnv):
        raise TypeError(
            f"{name} must be a VectorEnv, but got {type(envs).__name__}. "
            "Make one with jaxenv.make_vec(id, num_envs) or jaxenv.vectorize(env, num_envs)."
        )


def _not_asynchronous(envs: VectorEnv) -> TypeError:
    return TypeError(
        f"send and recv are for envs straight from from_gym, not for a {type(envs).__name__}. A wrapper needs every "
        "instance at each step, and native envs have no stragglers. Use step, or leave the wrappers off."
    )


def rewards_shape(envs: VectorEnv) -> tuple[int, ...]:
    return (envs.num_envs,) if envs.num_agents is None else (envs.num_envs, envs.num_agents)


def zero_rewards(envs: VectorEnv) -> jax.Array:
    return jnp.zeros(rewards_shape(envs))


def check_single_agent(envs: Env | VectorEnv, user: str) -> None:
    if envs.num_agents is not None:
        raise TypeError(
            f"{user} is for envs with one agent, but got num_agents={envs.num_agents}. To share one policy, wrap "
            "a VectorEnv of them in jaxenv.wrappers.AgentsAsInstances."
        )
