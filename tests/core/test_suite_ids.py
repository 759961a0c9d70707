"""What holds of other suites' ids when none of the suites is installed. `tests/suites` has the rest."""

import importlib.util

import gymnasium
import pytest

import jaxenv
from jaxenv.catalog.resolve import needs_bridge
from jaxenv.cli.main import main
from jaxenv.training import tuned_config
from tests.bridges.gym_envs import Counter


def test_a_missing_suite_names_what_to_install():
    assert importlib.util.find_spec("mujoco_playground") is None
    for call in (lambda: jaxenv.make("playground/CheetahRun"), lambda: jaxenv.from_playground(None)):
        with pytest.raises(ImportError, match="pip install playground"):
            call()


def test_an_unknown_suite_is_refused(capsys):
    assert main(["list", "gimnax"]) == 1
    assert "Did you mean 'gymnax'" in capsys.readouterr().err


def test_a_recipe_needs_no_import():
    assert tuned_config("pgx/minatar-asterix") == tuned_config("gymnax/Breakout-MinAtar") != tuned_config("pgx/2048")


def test_an_id_that_gymnasium_has_stays_gymnasiums(monkeypatch):
    assert not needs_bridge("brax/Counter-v0")
    spec = gymnasium.envs.registration.EnvSpec("brax/Counter-v0", Counter)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert needs_bridge("brax/Counter-v0")
