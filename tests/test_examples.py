"""The examples, the notebooks and the manual's snippets run as they are written."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT, child_environment, python, snippets

STRICT = ("-W", "error::DeprecationWarning")
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]


def numbers_in_last_line(tmp_path, example, *arguments):
    last_line = python(tmp_path, ROOT / "examples" / example, *arguments).stdout.splitlines()[-1]
    return [float(number) for number in re.findall(r"-?\d+\.\d+", last_line)]


@pytest.mark.slow
def test_custom_env(tmp_path):
    trained, random = numbers_in_last_line(tmp_path, "custom_env.py")
    assert trained > 0 > random
    assert (tmp_path / "reach.gif").exists()


@pytest.mark.slow
def test_drone(tmp_path):
    trained, random = numbers_in_last_line(tmp_path, "drone.py")
    assert trained > 250 > 100 > random
    assert (tmp_path / "drone.gif").exists()


@pytest.mark.slow
def test_quadruped(tmp_path):
    assert min(numbers_in_last_line(tmp_path, "quadruped.py")) > 0.6
    assert (tmp_path / "quadruped.gif").exists()


@pytest.mark.slow
def test_dqn(tmp_path):
    assert numbers_in_last_line(tmp_path, "dqn.py")[0] > 400


@pytest.mark.slow
def test_sac(tmp_path):
    options = ["--total-steps", 400_000, "--gymnasium"]
    assert numbers_in_last_line(tmp_path, "sac.py", "Pendulum-v1", *options)[0] > -200


@pytest.mark.slow
def test_sac_learns_from_dict_observations_what_holds_in_dm_control(tmp_path):
    options = ["--total-steps", 1_500_000, "--batch-size", 256, "--gymnasium"]
    assert numbers_in_last_line(tmp_path, "sac.py", "dm_control/walker-walk-v0", *options)[0] > 700


@pytest.mark.slow
def test_pqn(tmp_path):
    assert numbers_in_last_line(tmp_path, "pqn.py")[0] > 475


@pytest.mark.slow
def test_domain_randomization(tmp_path):
    randomized, nominal = numbers_in_last_line(tmp_path, "domain_randomization.py")
    assert randomized > nominal


@pytest.mark.slow
def test_curriculum(tmp_path):
    assert numbers_in_last_line(tmp_path, "curriculum.py") == [1, 0]


@pytest.mark.slow
def test_learned_model(tmp_path):
    planned, random = numbers_in_last_line(tmp_path, "learned_model.py")
    assert planned > -250 > -1000 > random


@pytest.mark.slow
def test_identify(tmp_path):
    guessed, found = numbers_in_last_line(tmp_path, "identify.py")
    assert found < 0.1 < 50 < guessed  # The worst errors, in percent.


@pytest.mark.slow
def test_short_horizon(tmp_path):
    assert numbers_in_last_line(tmp_path, "short_horizon.py")[0] > 2000


@pytest.mark.slow
def test_mpc_driving(tmp_path):
    _, constrained, _, unconstrained = numbers_in_last_line(tmp_path, "mpc_driving.py")
    assert constrained == 0 < unconstrained
    assert (tmp_path / "driving.gif").exists()


@pytest.mark.slow
def test_shared_policy(tmp_path):
    here, error, there, their_error, random, _ = numbers_in_last_line(tmp_path, "shared_policy.py")
    assert abs(here - there) < 3 * (error**2 + their_error**2) ** 0.5
    assert there > random + 8


@pytest.mark.slow
def test_self_play(tmp_path):
    assert numbers_in_last_line(tmp_path, "self_play.py")[0] >= 95


@pytest.mark.slow
def test_multi_process(tmp_path):
    """Each process steps its own instances, so their weights agree only if they average every gradient."""
    mean_return, one, other = numbers_in_last_line(tmp_path, "multi_process.py", "--env", "CartPole-v1", "--short")
    assert mean_return > 50
    assert one == other


@pytest.mark.slow
def test_policy_gradient_learns_on_both_sides(tmp_path):
    options = ["--iterations", 25, "--batch-steps", 10_000, "--compare"]
    ours, _, theirs, _ = numbers_in_last_line(tmp_path, "policy_gradient.py", *options)
    assert min(ours, theirs) > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_a_pages_snippets_run_in_order(page, tmp_path):
    (tmp_path / "page.py").write_text(snippets(page))
    assert "Warning" not in python(tmp_path, *STRICT, "page.py").stderr


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
@pytest.mark.slow
def test_a_notebook_runs_in_a_jupyter_kernel_and_shows_pictures(notebook, tmp_path):
    cells = nbformat.read(notebook, as_version=4)
    environ = {**child_environment(tmp_path), "JAXENV_SMALL_NOTEBOOKS": "1"}
    environ.pop("MPLBACKEND", None)  # Importing EnvPool sets it.
    NotebookClient(cells, timeout=500, resources={"metadata": {"path": tmp_path}}).execute(env=environ)
    outputs = [output for cell in cells.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)
