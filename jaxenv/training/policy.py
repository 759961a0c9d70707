"""A network together with its normalisers: from raw observations to actions, values and log-probabilities."""

import functools
import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.flatten import flatten
from jaxenv.core.struct import Struct, field, with_fields
from jaxenv.core.trees import PyTree
from jaxenv.runtime.packages import check_extra
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks import distributions
from jaxenv.training.networks.base import Inputs, Network
from jaxenv.training.networks.masks import legal_actions
from jaxenv.training.networks.privileged import actors_part, completed
from jaxenv.wrappers.statistics import RunningStatistics

EPSILON, CLIP = 1e-8, 10.0  # Of the normalisers. Stored policies depend on them.


class Prediction(NamedTuple):
    carry: PyTree
    distribution: distributions.Categorical | distributions.Gaussian
    value: jax.Array  # In the rewards that PPO learns from.
    own_loss: jax.Array | None = None  # As in `Outputs`.


class Agent(Struct):
    """What a policy holds, whether it has a memory or not."""

    weights: PyTree = field(static=False, repr=False)
    normalizer: RunningStatistics | None = field(static=False, repr=False)
    observation_space: Space = field(static=True)
    action_space: ArraySpace = field(static=True)
    _network: Network = field(static=True, repr=False, kw_only=True)
    _value_statistics: RunningStatistics | None = field(default=None, static=False, repr=False, kw_only=True)
    _picture_normalizers: tuple[RunningStatistics, ...] | None = field(
        default=None, static=False, repr=False, kw_only=True
    )
    _reward_unit: jax.Array | None = field(default=None, static=False, repr=False, kw_only=True)  # Set after training.

    def initial_carry(self, num_envs: int) -> PyTree:
        """What to pass to `rollout` or `evaluate` as `carry`. It is None for a policy without a memory."""
        return self._network.initial_carry(num_envs)

    def to_onnx(
        self, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None, overwrite: bool = False
    ) -> None:
        """Write an ONNX file that gives the most likely actions for a batch of raw observations.

        Each value of `metadata` is stored as JSON. A policy does not know its task, which `Run.to_onnx` describes too.
        """
        write_onnx(self, path, metadata or {}, overwrite)


class TrainedPolicy(Agent):
    """`policy(key, obs)` gives the most likely actions for one raw observation or a batch. It is a pytree.

    A run gives it as `run.policy`. For other weights, use `policy.replace(weights=...)`.
    """

    @jax.jit
    def __call__(self, key: jax.Array, obs: PyTree) -> jax.Array:
        return _act(self, None, None, obs)[1]

    @jax.jit
    def sample(self, key: jax.Array, obs: PyTree) -> jax.Array:
        """Draw actions as in training."""
        return _act(self, key, None, obs)[1]

    @jax.jit
    def value(self, obs: PyTree) -> jax.Array:
        """The critic's estimate of the discounted return, in the env's own rewards."""
        return _value(self, None, obs)

    @jax.jit
    def log_prob(self, obs: PyTree, action: jax.Array) -> jax.Array:
        """The log-probability of an action. For a Box, it is the log-density before actions are clipped."""
        return _log_prob(self, None, obs, action)


class RecurrentPolicy(Agent):
    """A `TrainedPolicy` with a memory: `policy(key, carry, obs)` gives `(carry, actions, None)`, as `rollout` wants.

    The carry has the leading axes of the observations. Set it back to `initial_carry` when an episode ends.
    """

    @jax.jit
    def __call__(self, key: jax.Array, carry: PyTree, obs: PyTree) -> tuple[PyTree, jax.Array, None]:
        return *_act(self, None, carry, obs), None

    @jax.jit
    def sample(self, key: jax.Array, carry: PyTree, obs: PyTree) -> tuple[PyTree, jax.Array, None]:
        """Draw actions as in training."""
        return *_act(self, key, carry, obs), None

    @jax.jit
    def value(self, carry: PyTree, obs: PyTree) -> jax.Array:
        """As for `TrainedPolicy`."""
        return _value(self, carry, obs)

    @jax.jit
    def log_prob(self, carry: PyTree, obs: PyTree, action: jax.Array) -> jax.Array:
        """As for `TrainedPolicy`."""
        return _log_prob(self, carry, obs, action)


def initial_policy(
    key: jax.Array, network: Network, observation_space: Space, action_space: ArraySpace, config: PPOConfig
) -> Agent:
    kind = TrainedPolicy if network.initial_carry(1) is None else RecurrentPolicy
    policy: Agent = kind(None, None, observation_space, action_space, _network=network)
    blank = jax.tree.map(lambda part: jnp.zeros((1, *part.shape), part.dtype), as_tree(observation_space))
    inputs = raw_inputs(policy, blank)
    weights = network.init(key, inputs)
    if distributions.is_continuous(action_space):
        weights["log_std"] = jnp.full(action_space.low.size, jnp.log(config.initial_std), jnp.float32)
    if network.mirror:
        weights = network.mirror.symmetric_weights(weights)
    is_normalized = config.normalize_observations and inputs.vector.size > 0
    normalizer = RunningStatistics.empty(inputs.vector.shape[1:]) if is_normalized else None
    value_statistics = RunningStatistics.empty(()) if config.normalize_values else None
    policy = with_fields(policy, {"weights": weights, "normalizer": normalizer, "_value_statistics": value_statistics})
    if network.standardizes_others():
        statistics = tuple(RunningStatistics.empty(picture.shape[1:]) for picture in inputs.others)
        policy = with_fields(policy, {"_picture_normalizers": statistics})
    return policy


def has_diverged(policy: Agent) -> bool:
    return not all(np.isfinite(np.asarray(x, np.float64)).all() for x in jax.tree.leaves(policy.weights))


def check_not_diverged(policy: Agent) -> None:
    if has_diverged(policy):
        raise ValueError("This policy has diverged, and its weights are not finite. Choose another of the run's.")


def write_onnx(
    policy: Agent, path: str | os.PathLike[str], metadata: Mapping[str, Any], overwrite: bool, description: str = ""
) -> None:
    check_extra("onnx", "Exporting a policy")
    from jaxenv.training.onnx.model import check_path, make_model, write_model

    check_path(path, overwrite)
    check_not_diverged(policy)
    spaces = actors_part(policy._network, policy.observation_space), policy.action_space
    model = make_model(functools.partial(_act, policy, None), *spaces, policy.initial_carry(1), metadata, description)
    write_model(model, path, overwrite)


def raw_inputs(policy: Agent, obs: PyTree) -> Inputs:
    """The network's inputs for a batch with one leading axis, before they are standardised."""
    parts, arrays = jax.tree.leaves(as_tree(policy.observation_space)), jax.tree.leaves(obs)
    flat = [(part, x) for part, x in zip(parts, arrays, strict=True) if policy._network.flattens(part)]
    prepared = policy._network.prepared
    others = [prepared(x) for part, x in zip(parts, arrays, strict=True) if not policy._network.flattens(part)]
    vector = jnp.zeros((len(arrays[0]), 0), jnp.float32)
    if flat:
        vector = flatten(Tuple(part for part, _ in flat), tuple(x for _, x in flat))
    return Inputs(vector, others, legal_actions(policy.observation_space, policy.action_space, obs))


def standardized(policy: Agent, inputs: Inputs) -> Inputs:
    if policy.normalizer is None:
        return inputs
    return inputs._replace(vector=_standardize(policy.normalizer, inputs.vector))


def _standardize(statistics: RunningStatistics, batch: jax.Array, least_deviation: float = 0.0) -> jax.Array:
    return statistics.standardize(batch.astype(float), EPSILON + least_deviation**2, CLIP).astype(jnp.float32)


def predict(policy: Agent, carry: PyTree, obs: PyTree) -> Prediction:
    """The prediction for a batch of raw observations with one leading axis."""
    return predict_from(policy, carry, raw_inputs(policy, obs))


def predict_from(policy: Agent, carry: PyTree, inputs: Inputs) -> Prediction:
    prediction = apply_network(policy, carry, standardized(policy, inputs))
    if (statistics := policy._value_statistics) is None:
        return prediction
    return prediction._replace(value=statistics.mean + prediction.value * deviation(statistics))


def apply_network(policy: Agent, carry: PyTree, inputs: Inputs) -> Prediction:
    """The value is the critic's own output, which may be standardised."""
    if policy._picture_normalizers is not None:  # Only here, so that an iteration's pictures are kept as bytes.
        standardize = functools.partial(_standardize, least_deviation=policy._network.least_deviation)
        inputs = inputs._replace(others=list(map(standardize, policy._picture_normalizers, inputs.others)))
    carry, outputs, value, own_loss = policy._network.apply(policy.weights, carry, inputs)
    if distributions.is_continuous(policy.action_space):
        log_std = jnp.broadcast_to(policy.weights["log_std"], outputs.shape)
        return Prediction(carry, distributions.Gaussian(outputs, log_std), value, own_loss)
    return Prediction(carry, distributions.categorical(policy.action_space, outputs, inputs.mask), value, own_loss)


def deviation(statistics: RunningStatistics) -> jax.Array:
    return jnp.sqrt(statistics.variance + EPSILON)


def _predict_any(policy: Agent, carry: PyTree, obs: PyTree) -> Prediction:
    """The prediction for observations with any leading axes, or none."""
    space = policy.observation_space
    shape, part = jnp.shape(jax.tree.leaves(obs)[0]), jax.tree.leaves(as_tree(space))[0]
    leading = shape[: len(shape) - len(part.shape)]
    obs = space.conform(obs, "obs", leading)
    _check_carry(policy, carry, leading)
    batch = jax.tree.map(lambda x: x.reshape(math.prod(leading), *x.shape[len(leading) :]), (carry, obs))
    prediction: Prediction = jax.tree.map(lambda x: x.reshape(leading + x.shape[1:]), predict(policy, *batch))
    return prediction


def _check_carry(policy: Agent, carry: PyTree, leading: tuple[int, ...]) -> None:
    expected = jax.tree.map(lambda x: leading + x.shape[1:], policy.initial_carry(1))
    if jax.tree.map(jnp.shape, carry) != expected:
        raise ValueError(
            f"For these observations the carry must have shape {expected}, but has {jax.tree.map(jnp.shape, carry)}. "
            "Start from policy.initial_carry(num_envs), and pass a batch of that many observations."
        )


def _act(policy: Agent, key: jax.Array | None, carry: PyTree, obs: PyTree) -> tuple[PyTree, jax.Array]:
    """The next carry and the actions, which without a key are the most likely ones."""
    carry, distribution, *_ = _predict_any(policy, carry, completed(policy._network, policy.observation_space, obs))
    draw = distribution.mode() if key is None else distribution.sample(key)
    return carry, distributions.to_action(policy.action_space, draw)


def _value(policy: Agent, carry: PyTree, obs: PyTree) -> jax.Array:
    value = _predict_any(policy, carry, obs).value
    return value if policy._reward_unit is None else value * policy._reward_unit


def _log_prob(policy: Agent, carry: PyTree, obs: PyTree, action: jax.Array) -> jax.Array:
    _, distribution, value, _ = _predict_any(policy, carry, completed(policy._network, policy.observation_space, obs))
    action = policy.action_space.conform(action, "action", value.shape)
    return distributions.action_log_prob(policy.action_space, distribution, action)
