"""The docstrings' examples run, and the generated pages are those of today's code."""

import doctest
import importlib
import re
import runpy
import tomllib

import jax
import jax.numpy as jnp
import pytest

import jaxenv
from tests.helpers import ROOT, key

WITH_EXAMPLES = [path for path in sorted(ROOT.glob("jaxenv/**/*.py")) if ">>> " in path.read_text()]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_a_modules_examples_give_what_they_show(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, attempted = doctest.testmod(module, globs={"jax": jax, "jnp": jnp, "jaxenv": jaxenv, "key": key()})
    assert (failed, attempted) == (0, path.read_text().count(">>> "))


def test_the_generated_pages_are_current_and_have_their_pictures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    script = runpy.run_path(ROOT / "docs/write_pages.py")
    for name, text in script["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "Run `python docs/write_pages.py`."
    assert all(script["picture_of"](ids[0]).exists() for ids in script["tasks"]().values())


def test_the_page_of_scores_is_that_of_todays_settings_and_names_every_task():
    script = runpy.run_path(ROOT / "benchmarks/score_tables.py")
    page = (ROOT / "docs/scores.md").read_text()
    assert page == script["page"](), "Run `python benchmarks/tuned_scores.py`, and then `score_tables.py`."
    in_tables = set(re.findall(r"[\w-]+", page))
    for env_id in jaxenv.env_ids():
        if env_id.startswith("dm_control/") or (env_id.endswith("-v5") and not env_id.startswith("ALE/")):
            assert env_id.removeprefix("dm_control/").removesuffix("-v0") in in_tables


def test_the_changelogs_newest_release_is_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version
