import ast

import pytest

from tests.helpers import ROOT

MAY_IMPORT = {
    "core": set(),
    "render": {"core"},
    "kernels": set(),
    "physics": {"core", "kernels"},
    "envs": {"core", "physics", "render"},
    "wrappers": {"core"},
    "loops": {"core"},
    "checking": {"core"},
    "bridges": {"core"},
    "exports": {"bridges", "core"},
    "logs": {"core"},
    "playing": {"bridges", "core", "loops", "wrappers"},
    "training": {"bridges", "checking", "core", "logs", "loops", "render", "wrappers"},
    "diagnosis": {"core", "kernels", "loops"},
    "cli": {"bridges", "checking", "core", "diagnosis", "loops", "planning", "playing", "training", "wrappers"},
}
# Two modules of plain data, whose types a run folder stores.
STORED_TYPES = ("jaxenv.kernels.packed.", "jaxenv.physics.mujoco.model.")


def imported_names(package):
    for path in (ROOT / "jaxenv" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).split(".") for alias in node.names)


@pytest.mark.parametrize("package", [path.parent.name for path in sorted(ROOT.glob("jaxenv/*/__init__.py"))])
def test_imports_point_one_way(package):
    names = list(imported_names(package))
    if package == "training":
        names = [name for name in names if not ".".join(name).startswith(STORED_TYPES)]
    assert {name[1] for name in names if name[0] == "jaxenv"} <= MAY_IMPORT[package] | {package}
    assert package == "training" or not {"flax", "optax", "orbax"} & {name[0] for name in names}
