"""Run the notebooks and store their outputs in them: `python docs/run_notebooks.py [NOTEBOOK ...]`.

The outputs hold timings, so use a quiet machine. A notebook that fails, warns or prints a path is left as it was.
"""

import argparse
import base64
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from PIL import Image, ImageSequence

ROOT = Path(__file__).resolve().parent.parent
ANIMATION_BYTES = 250_000
SHORTEST_FRAME_MS = 40
PROGRESS = re.compile(r"( *\d+%  [\d,]+ steps in .*\n)+")  # The ten lines of `train`.
# MuJoCo's notices about Gymnasium's models, and Matplotlib's about the empty cache.
NOTICE = re.compile(r"(WARNING: .* is deprecated .*\n+|Matplotlib is building the font cache.*\n)+")
CELL_FILE = re.compile(r"\S*ipykernel_\d+[/\\]\d+\.py")  # What a traceback calls a cell.
PATH = re.compile(r"(?<![\w/.:>])(/[\w.-]+){2,}|\b[A-Z]:\\\w+")
# These would change what a reader's first run shows. Importing EnvPool sets the last.
UNSET = ("JAXENV_SMALL_NOTEBOOKS", "JAX_COMPILATION_CACHE_DIR", "MPLBACKEND")


def execute(notebook: NotebookNode) -> None:
    """Run it on the checkout's jaxenv, in an empty folder and with an empty cache."""
    metadata = nbformat.from_dict(dict(notebook.metadata))
    with tempfile.TemporaryDirectory() as folder:
        environ = {name: value for name, value in os.environ.items() if name not in UNSET}
        environ |= {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": folder}
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, record_timing=False, coalesce_streams=True, resources=resources).execute(env=environ)
    notebook.metadata = metadata  # The kernel has added its versions.


def tidy(output: NotebookNode) -> NotebookNode:
    if output.get("name") == "stderr" and (last := PROGRESS.fullmatch(output.text)):
        output.update(name="stdout", text=last[1])
    if "text" in output:
        output.text = CELL_FILE.sub("<cell>", output.text)
    if "image/gif" in output.get("data", ()):  # Static viewers skip a GIF, but show a PNG.
        png = animated_png(base64.b64decode(output.data.pop("image/gif")))
        output.data["image/png"] = base64.b64encode(png).decode()
    return output


def animated_png(gif: bytes) -> bytes:
    """The GIF at its own speed, with fewer frames a second, and cut short if it is too large."""
    frames: list[Image.Image] = []
    durations: list[int] = []
    for frame in ImageSequence.Iterator(Image.open(io.BytesIO(gif))):
        if not frames or durations[-1] >= SHORTEST_FRAME_MS:
            frames.append(frame.convert("RGB"))
            durations.append(0)
        durations[-1] += frame.info["duration"]
    frames = with_one_palette(frames)
    while True:
        png = io.BytesIO()
        frames[0].save(png, "PNG", save_all=True, append_images=frames[1:], duration=durations[: len(frames)])
        if png.tell() <= ANIMATION_BYTES or len(frames) == 1:
            return png.getvalue()
        frames = frames[: max(1, len(frames) * ANIMATION_BYTES // png.tell())]


def with_one_palette(frames: list[Image.Image]) -> list[Image.Image]:
    width, height = frames[0].size
    tops = range(0, height * len(frames), height)
    strip = Image.new("RGB", (width, tops.stop))
    for frame, top in zip(frames, tops, strict=True):
        strip.paste(frame, (0, top))
    strip = strip.quantize(64, Image.Quantize.FASTOCTREE)
    return [strip.crop((0, top, width, top + height)) for top in tops]


def faults(notebook: NotebookNode) -> Iterator[str]:
    """Why these outputs are not fit to store."""
    for number, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        if cell.execution_count != number:
            yield f"Code cell {number} has not been run in order."
        for output in cell.outputs:
            text = output.get("text") or output.get("evalue") or output.get("data", {}).get("text/plain", "")
            if output.output_type == "error" or output.get("name") == "stderr":
                yield f"Code cell {number} gives an error or a warning: {text}"
            elif path := PATH.search(text):
                yield f"Code cell {number} shows the path {path[0]}."


def store_outputs(path: Path) -> list[str]:
    """Returns the faults, if any, that kept the notebook from being written."""
    notebook = nbformat.read(path, as_version=4)
    try:
        execute(notebook)
    except (CellExecutionError, DeadKernelError) as error:
        return [str(error)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [tidy(output) for output in cell.outputs if not NOTICE.fullmatch(output.get("text", ""))]
    if not (found := list(faults(notebook))):
        nbformat.write(notebook, path)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(ROOT.glob("notebooks/*.ipynb")))
    paths, failed = parser.parse_args().notebooks, []
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"There is no notebook {', '.join(missing)}.")
    for path in paths:
        if found := store_outputs(path):
            failed.append(path.name)
        print(f"{path.name}:", *found or [f"{path.stat().st_size // 1000} kB"], flush=True)
    if failed:
        sys.exit(f"These were left as they were: {', '.join(failed)}")


if __name__ == "__main__":
    main()
