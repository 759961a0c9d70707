import ast
import re

import pytest

from tests.helpers import ROOT
from tests.test_public_names import PUBLIC

# From the ground up. A package may import only those that are listed for it.
MAY_IMPORT = {
    "core": "",
    "kernels": "",
    "runtime": "core kernels",
    "native": "core kernels runtime",
    "physics": "core kernels runtime",
    "render": "core kernels runtime",
    "emulators": "kernels",
    "envs": "core emulators kernels physics render",
    "mjx": "core physics",
    "importers": "core envs mjx physics runtime",
    "bridges": "core runtime",
    "loops": "core runtime",
    "planning": "core native runtime",
    "checking": "core native",
    "wrappers": "core native render runtime",
    "exports": "bridges core envs kernels loops native runtime wrappers",
    "catalog": "bridges core exports native runtime",
    "profiling": "bridges core loops planning",
    "datasets": "bridges catalog core exports loops native runtime wrappers",
    "realtime": "bridges catalog core datasets loops native runtime wrappers",
    "diagnosis": "core kernels native profiling runtime",
    "training": "bridges catalog checking core datasets kernels loops native profiling realtime render runtime "
    "wrappers",
    "cli": "catalog checking core datasets diagnosis envs importers loops native planning profiling realtime render "
    "runtime training wrappers",
}
# What a package may take from another although it must not import the rest.
EXCEPTIONS = {"render": "jaxenv.physics.math."}


def imported_names(*paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).split(".") for alias in node.names)


@pytest.mark.parametrize("package", [path.parent.name for path in sorted(ROOT.glob("jaxenv/*/__init__.py"))])
def test_imports_point_one_way(package):
    names = list(imported_names(*(ROOT / "jaxenv" / package).rglob("*.py")))
    names = [name for name in names if not ".".join(name).startswith(EXCEPTIONS.get(package, ()))]
    imported = {name[1] for name in names if name[0] == "jaxenv"} & MAY_IMPORT.keys()
    assert imported <= {*MAY_IMPORT[package].split(), package}
    assert set(MAY_IMPORT[package].split()) <= set(list(MAY_IMPORT)[: list(MAY_IMPORT).index(package)])
    assert package == "training" or not {"flax", "optax", "tensorstore"} & {name[0] for name in names}


def test_the_map_lists_the_packages_in_this_order():
    assert re.findall(r"^\| `(\w+)` ", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE) == list(MAY_IMPORT)


def test_the_pages_for_contributors_name_files_that_exist():
    files = [f"/{path.relative_to(ROOT)}" for top in ("jaxenv", "tests") for path in (ROOT / top).rglob("*.py")]
    for page in ("architecture", "compiler", "console", "engine", "internals", "ray-tracer"):
        names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / f"{page}.md").read_text())
        assert names
        assert [name for name in names if not any(file.endswith(f"/{name}") for file in files)] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("jaxenv/envs/classic_control/[a-z]*.py")), ids=lambda path: path.name)
def test_a_user_can_copy_classic_control(path):
    ours = [name for name in imported_names(path) if name[0] == "jaxenv"]
    assert ours
    assert [name for name in ours if name[-1] not in PUBLIC.get(".".join(name[:-1]), "").split()] == []
