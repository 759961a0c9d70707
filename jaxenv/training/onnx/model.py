"""The model of a policy, with its named inputs and outputs, and its file."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx

from jaxenv.core.arguments import with_metadata
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree
from jaxenv.kernels.decorator import turned_off
from jaxenv.kernels.program import UnsupportedError
from jaxenv.runtime.packages import installed_version
from jaxenv.runtime.paths import local_path
from jaxenv.training.onnx.graph import Graph, Tensor
from jaxenv.training.onnx.translate import translate
from jaxenv.training.runs.files import write_whole
from jaxenv.training.runs.spec import space_to_json

_OPSET, _IR_VERSION = 18, 8  # Older than the onnx package's own, which runtimes are slow to take up.


def write_model(model: onnx.ModelProto, path: str | os.PathLike[str], overwrite: bool) -> None:
    onnx.checker.check_model(model, full_check=True)
    (path := check_path(path, overwrite)).parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, model.SerializeToString())


def check_path(path: str | os.PathLike[str], overwrite: bool) -> Path:
    path = local_path("The ONNX file", path)
    if path.suffix != ".onnx" or path.is_dir():
        raise ValueError(
            f"A policy is exported to a file whose name ends in .onnx, such as policy.onnx, not to {path}."
        )
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or replace it with --overwrite or overwrite=True.")
    return path


def make_model(
    act: Callable[[PyTree, PyTree], tuple[PyTree, jax.Array]],
    observation_space: Space,
    action_space: Space,
    initial_carry: PyTree,
    metadata: Mapping[str, Any],
    description: str,
) -> onnx.ModelProto:
    """`act(carry, obs)` gives the next carry and the action for one observation. `initial_carry` has one row."""
    spaces, carry = as_tree(observation_space), jax.tree.map(lambda x: np.asarray(x)[0], initial_carry)
    of_obs, of_carry = _named(spaces, "obs"), _named(carry, "carry")
    inputs = {name: space_to_json(space) for name, space in of_obs.items()}
    inputs |= {name: {"initial": x.tolist()} for name, x in of_carry.items()}
    outputs = {"action": space_to_json(action_space), **{f"next_{name}": {"feeds": name} for name in of_carry}}
    structure = jax.tree.structure((spaces, carry))

    def function(*arrays: jax.Array) -> PyTree:
        obs, carry = jax.tree.unflatten(structure, arrays)
        return act(carry, obs)[::-1]

    g = Graph(tensors := [Tensor(name, x.shape, x.dtype) for name, x in (of_obs | of_carry).items()])
    with turned_off():
        results = translate(g, function, *tensors)
    for error in (x for x in results if isinstance(x, UnsupportedError)):
        raise ValueError(
            f"The policy cannot be exported to ONNX, since it has {error}. Write that part of the network "
            "with other operations."
        )
    model = onnx.helper.make_model(
        g.finished("policy", dict(zip(outputs, results, strict=True))),
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        producer_name="jaxenv",
        producer_version=installed_version("jaxenv") or "",
        doc_string=description,
    )
    metadata = with_metadata({"inputs": inputs, "outputs": outputs}, metadata)
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in metadata.items()})
    return model


def _named(tree: PyTree, root: str) -> dict[str, Any]:
    """The leaves under names such as `obs`, `obs.position` and `carry.0`."""
    leaves = jax.tree.leaves_with_path(tree)
    named = {".".join([root, *(jax.tree_util.keystr((x,), simple=True) for x in path)]): leaf for path, leaf in leaves}
    if len(named) < len(leaves):
        raise ValueError(f"Two entries of {root} would be inputs of one name. Take the dots out of their keys.")
    return named
