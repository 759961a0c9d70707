"""The notebooks' stored outputs, and the script that stores them."""

import base64
import io
import runpy
import types

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image, ImageSequence

from jaxenv.render import save_gif
from tests.helpers import ROOT, python

SCRIPT = ROOT / "docs/run_notebooks.py"
script = types.SimpleNamespace(**runpy.run_path(SCRIPT))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_can_be_read_without_running(path):
    notebook = nbformat.read(path, as_version=4)
    assert list(script.faults(notebook)) == [], f"Run `python docs/run_notebooks.py notebooks/{path.name}`."
    hardware, *others = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    assert hardware.text.startswith("These outputs were made on")
    assert any("image/png" in output.get("data", ()) for output in others)
    assert path.stat().st_size < 1_000_000


def faults_of(output, execution_count=1):
    cell = new_code_cell(execution_count=execution_count, outputs=[script.tidy(output)])
    return list(script.faults(new_notebook(cells=[cell])))


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        (new_output("error", ename="ValueError", evalue="wrong", traceback=[]), "an error"),
        (new_output("stream", name="stderr", text=" 10%  9 steps in 1.0 s\nUserWarning: slow\n"), "slow"),
        (new_output("stream", text="Saved in /home/me/runs.\n"), "/home/me/runs"),
        (new_output("stream", text="Saved in C:\\Users\\me\n"), "C:\\Users"),
        (new_output("execute_result", {"text/plain": "PosixPath('/tmp/a')"}), "/tmp/a"),
    ],
)
def test_errors_warnings_and_paths_are_faults(output, fault):
    [found] = faults_of(output)
    assert fault in found


def test_ids_and_units_are_not_paths_but_a_cell_must_have_run():
    output = new_output("stream", text="ALE/Pong-v5 at 3 m/s/s, 1 / 2, https://example.org/a/b\n")
    assert faults_of(output) == []
    assert faults_of(output, execution_count=None) == ["Code cell 1 has not been run in order."]


def animation(tmp_path, frames):
    """The stored size, and the first pixel and the duration of each stored frame."""
    save_gif(tmp_path / "a.gif", frames, fps=50)
    output = new_output("display_data", {"image/gif": base64.b64encode((tmp_path / "a.gif").read_bytes()).decode()})
    script.tidy(output)
    assert list(output.data) == ["image/png"]
    png = base64.b64decode(output.data["image/png"])
    stored = ImageSequence.Iterator(Image.open(io.BytesIO(png), formats=["PNG"]))
    return len(png), [(frame.convert("RGB").getpixel((0, 0))[0], frame.info["duration"]) for frame in stored]


def test_a_gif_becomes_a_png_that_moves_at_the_same_speed(tmp_path):
    frames = [np.full((8, 8, 3), 40 * i, np.uint8) for i in range(6)]
    assert animation(tmp_path, frames)[1] == [(0, 40), (80, 40), (160, 40)]


def test_a_large_animation_is_cut_short(tmp_path):
    size, frames = animation(tmp_path, np.random.default_rng(0).integers(0, 256, (12, 300, 300, 3), np.uint8))
    assert size <= script.ANIMATION_BYTES
    assert 1 < len(frames) < 6


TRAINS = """
from jaxenv.training import train, tuned_config
run = train("CartPole-v1", tuned_config("CartPole-v1").replace(total_steps=20_000))
"""
NAMES_ITS_FILE = """
import gymnasium, inspect
gymnasium.make("HalfCheetah-v5")  # MuJoCo gives a notice.
print(inspect.currentframe().f_code.co_filename)
"""


@pytest.mark.slow
def test_the_script_stores_tidy_outputs_and_leaves_a_faulty_notebook_alone(tmp_path):
    sources = {
        "fails": ["1 / 0"],
        "good": [TRAINS, NAMES_ITS_FILE],
        "warns": ["import warnings; warnings.warn('slow')"],
    }
    paths = [tmp_path / f"{name}.ipynb" for name in sources]
    for path, cells in zip(paths, sources.values(), strict=True):
        nbformat.write(new_notebook(cells=list(map(new_code_cell, cells))), path)
    result = python(tmp_path, SCRIPT, *paths, check=False)
    assert result.returncode == 1
    assert "left as they were: fails.ipynb, warns.ipynb" in result.stderr
    assert "ZeroDivisionError" in result.stdout

    fails, good, warns = (nbformat.read(path, as_version=4) for path in paths)
    assert fails.cells[0].outputs == warns.cells[0].outputs == []
    assert good.metadata == good.cells[0].metadata == {}
    [progress], [name] = (cell.outputs for cell in good.cells)
    assert (progress.name, progress.text[:4], progress.text.count("\n")) == ("stdout", "100%", 1)
    assert name.text == "<cell>\n"
