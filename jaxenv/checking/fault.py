"""What the checks raise, and how they compare results."""

import chex  # type: ignore[import-untyped]
import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree, is_key, named_leaves


class EnvCheckError(ValueError):
    """An env breaks the contract. The message names the field at fault and says how to mend it."""


def check_observation_type(method: str, obs: PyTree, space: Space, batch_shape: tuple[int, ...] = ()) -> None:
    """Refuse observations that do not have the tree, shapes and dtypes of the space's members."""
    members = jax.eval_shape(lambda: space.sample(jax.random.key(0), batch_shape))
    try:
        chex.assert_trees_all_equal_shapes_and_dtypes(obs, members)
    except AssertionError as error:
        difference = " ".join(str(error).split("failed:")[-1].split()).rstrip(".")
        raise EnvCheckError(
            f"obs from {method} (tree 0) does not fit the observation_space {space} (tree 1). {difference}. "
            "Convert it, or change the space."
        ) from None


def named(result: tuple[PyTree, PyTree]) -> dict[str, np.ndarray]:
    """The arrays that a reset or a step returned, as `state.x`, `obs`, `reward`, `info['cost']` and so on."""
    state, outcome = result
    leaves = named_leaves(state, "state")
    for name, tree in vars(outcome).items() if isinstance(outcome, TimeStep) else [("obs", outcome)]:
        leaves |= named_leaves(tree, name)
    return {name: np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf) for name, leaf in leaves.items()}


def first_difference(a: dict[str, np.ndarray], b: dict[str, np.ndarray], tolerance: float = 0.0) -> str | None:
    """The name of the first array that differs. The tolerance is for floats, both absolute and relative."""
    for name in {**a, **b}:
        if name not in a or name not in b or a[name].shape != b[name].shape:
            return name
        if jnp.issubdtype(a[name].dtype, jnp.floating):
            if not np.allclose(a[name].astype(float), b[name].astype(float), tolerance, tolerance, equal_nan=True):
                return name
        elif not np.array_equal(a[name], b[name]):
            return name
    return None
