import ast
import graphlib
import importlib.util

import pytest

from tests.helpers import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("jaxenv/**/*.py"))
}


def imported_modules(path):
    """Imports inside functions and under TYPE_CHECKING count too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else source for name in names)


def test_no_modules_import_each_other_in_a_circle():
    imports = {name: set(imported_modules(path)) for name, path in MODULES.items()}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"Each of these modules imports the next: {', '.join(reversed(error.args[1]))}")
