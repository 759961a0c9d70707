"""Each tutorial is followed from an empty folder, with its files and commands as printed, and keeps its promise."""

import csv
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from tests.helpers import ROOT, python

pytestmark = pytest.mark.slow

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"
PROGRAMS = {"python": [], "jaxenv": ["-P", "-m", "jaxenv"]}  # With -P the folder is not on the path, as for the script.


@pytest.fixture(autouse=True)
def _as_users_have_it(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    monkeypatch.delenv("MPLBACKEND", raising=False)  # Importing EnvPool sets it.


def follow(page, folder):
    """Write the page's files, run its commands and check the output that it shows. Returns all the output."""
    text, outputs = (ROOT / "docs/tutorials" / page).read_text(), []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "sh":
            commands = map(shlex.split, block.replace("\\\n", "").splitlines())
            outputs.append("".join(run(folder, *words) for words in commands if words[:2] != ["pip", "install"]))
        elif language == "text":
            check_shown(block, outputs[-1])
        elif language == "diff":
            apply(block, folder)
        else:
            (folder / re.match(r"(?:#|<!--) (\w+\.\w+)", block)[1]).write_text(block)
    for picture in re.findall(r"!\[.*\]\((.*)\)", text):  # The tutorial's own steps draw its pictures.
        drawn = folder / (f"runs/{picture[:-4]}/policy.gif" if picture.endswith(".gif") else picture)
        with Image.open(drawn) as theirs, Image.open(ROOT / "docs/tutorials" / picture) as shown:
            assert theirs.size == shown.size
    return "".join(outputs)


def run(folder, program, *arguments):
    result = python(folder, *PROGRAMS[program], *arguments)
    print(result.stdout, end="")
    assert "Warning" not in re.sub(r".*acrobot\.py.*FutureWarning", "", result.stderr)  # That one is Gymnasium's.
    return result.stdout


def check_shown(shown, output):
    """Each line was printed, in this order, but for its numbers and spaces. "..." stands for a speed."""
    printed = map(without_numbers, output.splitlines())
    for line in shown.splitlines():
        assert without_numbers(line.replace("...", "0")) in printed, f"{line!r} is not in:\n{output}"


def without_numbers(line):
    return re.sub(NUMBER, "#", line).split()


def apply(diff, folder):
    header, _, *lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != left_out) for left_out in "+-")
    replace_once(folder / header.split()[1], old, new)


def replace_once(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def numbers_after(start, output):
    """A row for each line that starts in this way."""
    rests = re.findall(f"^{start}(.*)", output, re.MULTILINE)
    return np.array([[float(x.replace(",", "")) for x in re.findall(NUMBER, rest)] for rest in rests])


def test_the_exported_policy_rolls_the_ball_to_its_goals_in_mujoco_without_jax(tmp_path):
    output = follow("mjcf-to-onnx.md", tmp_path)
    assert numbers_after("Compared", output).item() > 500
    assert np.all(numbers_after("Error in", output) < [[1e-6, 1e-4], [1e-5, 1e-2]])
    assert numbers_after("Evaluated return", output)[0, 0] > 80

    (robot := tmp_path / "robot").mkdir()
    for name in ("tray.xml", "tray.onnx", "drive.py"):
        shutil.copy(tmp_path / name, robot)
    without_jax = "import runpy, sys; sys.modules.update(jax=None, jaxenv=None); runpy.run_path('drive.py')"
    millimetres = numbers_after("After", python(robot, "-c", without_jax).stdout)[:, 1]
    assert len(millimetres) == 5
    assert millimetres.max() < 10


def test_the_port_is_the_same_task_and_its_policy_delivers_in_the_original(tmp_path):
    output = follow("gymnasium-to-native.md", tmp_path)
    plain, as_a_kernel = numbers_after("All 4000 steps agree", output)
    assert plain.min() > 50
    assert plain.tolist() == as_a_kernel.tolist()
    (here, error, _), (there, their_error, _) = numbers_after("Evaluated return", output)
    assert there > 5.5
    assert abs(here - there) < 3 * np.hypot(error, their_error)

    replace_once(tmp_path / "crane_jax.py", "x < 0.2", "x < 0.21")
    assert "AssertionError: The step from" in python(tmp_path, "same_task.py", check=False).stderr


def test_the_table_has_scipys_intervals_and_shows_the_difference(tmp_path):
    output = follow("papers-table.md", tmp_path)
    assert numbers_after(r"\S+: scored", output).tolist() == [[10, 102_400], [10, 204_800]]  # The caption's.
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [(row["gae_lambda"], int(row["seed"])) for row in rows] == 2 * [
        (gae_lambda, seed) for gae_lambda in ("0.5", "0.95") for seed in range(5)
    ]
    scores = np.reshape([float(row["score"]) for row in rows], (2, 2, 5))
    for task, (low, high), learned in zip(["Acrobot-v1", "Reacher-v5"], scores, [-120, -6], strict=True):
        tests = stats.ttest_1samp(low, 0), stats.ttest_1samp(high, 0), stats.ttest_rel(high, low)
        expected = [[(a + b) / 2, (b - a) / 2] for a, b in (each.confidence_interval(0.95) for each in tests)]
        for table in (output, (tmp_path / "table.tex").read_text()):
            np.testing.assert_allclose(numbers_after(f"{task} ", table).reshape(3, 2), expected, atol=0.0051)
        assert high.mean() > learned
    assert stats.ttest_rel(scores[1, 1], scores[1, 0]).confidence_interval(0.95).low > 0
