"""All the checks, in the order that gives the clearest message."""

import jax

from jaxenv.checking.fault import EnvCheckError
from jaxenv.checking.running import check_purity, check_values, check_vmap
from jaxenv.checking.tracing import check_agent_axes, check_keys, check_render, check_types, explained
from jaxenv.core.arguments import checked_count, checked_key
from jaxenv.core.env import Env, check_is_env
from jaxenv.native.instance import ContractError


def check_env(env: Env, *, key: jax.Array | None = None, num_steps: int = 1000) -> None:
    """Raise an EnvCheckError that names the field at fault if the env breaks the contract.

    It finds tree, shape, dtype and weak-type drift between reset and step; observations outside the space; NaN;
    Python branching on traced values; hidden state and NumPy randomness; key reuse; a `vmap` that disagrees with
    a loop; and a `render` that gives no picture.

    Args:
        env: The env to check.
        key: The source of the episodes that are tried. The default is a fixed one.
        num_steps: How many random actions each of 16 instances takes.
    """
    check_is_env(env)
    key = jax.random.key(0) if key is None else checked_key(key)
    num_steps = checked_count("num_steps", num_steps)
    try:
        # These checks repeat calls with one key on purpose.
        with jax.debug_key_reuse(False):
            check_agent_axes(env)
            with explained("reset or step"):
                check_purity(env, key)
            check_types(env)
            check_keys(env)
            check_vmap(env, key)
            check_values(env, key, num_steps)
            check_render(env)
    except EnvCheckError as fault:
        raise EnvCheckError(f"In {type(env).__name__}, {fault}") from fault.__cause__
    except ContractError as fault:
        raise EnvCheckError(str(fault)) from None
