"""The program that writes a log: `writer.py CSV TENSORBOARD STEP_NAME`. It imports neither JAX nor jaxenv.

It reads pickled lists of rows until its input ends. A number arrives as its text.
"""

import contextlib
import csv
import os
import pickle
import sys
from pathlib import Path
from typing import Any

Row = tuple[int, float, dict[str, Any]]  # The step, the time and the values.
_NICENESS = 19  # It takes only the time that others leave.


class CsvFile:
    def __init__(self, path: Path, step_name: str) -> None:
        self._path, self._step_name = path, step_name
        with path.open(newline="", encoding="utf-8-sig") as file:
            self._columns = next(csv.reader(file), [])
        if self._columns and step_name not in self._columns:
            raise ValueError(f"{path} has no column {step_name!r}, so it is not this log. Choose another file.")

    def write(self, rows: list[Row]) -> None:
        cells = [{name: x for name, x in values.items() if isinstance(x, str | None)} for _, _, values in rows]
        records = [{self._step_name: row[0], **each} for row, each in zip(rows, cells, strict=True) if each]
        columns = list(dict.fromkeys([*self._columns, *(name for record in records for name in record)]))
        if columns != self._columns:
            self._widen(columns)
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, columns, lineterminator="\n").writerows(records)

    def _widen(self, columns: list[str]) -> None:
        draft = self._path.with_name(f".{self._path.name}.draft")
        with (
            self._path.open(newline="", encoding="utf-8-sig") as old,
            draft.open("w", newline="", encoding="utf-8") as new,
        ):
            writer = csv.DictWriter(new, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(csv.DictReader(old))
        draft.replace(self._path)
        self._columns = columns


class EventFile:
    def __init__(self, folder: str) -> None:
        from tensorboardX import SummaryWriter

        self._writer = SummaryWriter(folder, flush_secs=2, filename_suffix=f".{os.getpid()}")

    def write(self, rows: list[Row]) -> None:
        import numpy as np

        for step, when, values in rows:
            for name, value in values.items():
                if isinstance(value, str):
                    self._writer.add_scalar(name, float(value), step, when)
                elif value is not None and value.dtype == np.uint8 and value.shape[2:] == (3,):
                    self._writer.add_image(name, value, step, when, dataformats="HWC")
                elif value is not None and np.isfinite(value).any():
                    self._writer.add_histogram(name, value[np.isfinite(value)], step, walltime=when)

    def close(self) -> None:
        self._writer.close()


def main(csv_path: str, tensorboard: str, step_name: str) -> None:
    with contextlib.ExitStack() as stack:
        outputs: list[CsvFile | EventFile] = [CsvFile(Path(csv_path), step_name)] if csv_path else []
        if tensorboard:
            outputs.append(stack.enter_context(contextlib.closing(EventFile(tensorboard))))
        if hasattr(os, "nice"):
            os.nice(_NICENESS)
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # The second, if the logger was killed mid-message.
            while True:
                rows = pickle.load(sys.stdin.buffer)
                for output in outputs:
                    output.write(rows)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        print(error)
        sys.exit(1)
