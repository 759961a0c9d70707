"""The program that writes a log: `writer.py CSV TENSORBOARD STEP_NAME`. It imports neither JAX nor jaxenv.

It reads pickled lists of rows until its input ends.
"""

import contextlib
import csv
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

Row = tuple[int, float, dict[str, Any]]  # The step, the time and the values.
_HISTOGRAM_BINS = 64


class CsvFile:
    def __init__(self, path: Path, step_name: str) -> None:
        self._path, self._step_name = path, step_name
        with path.open(newline="", encoding="utf-8-sig") as file:
            self._columns = next(csv.reader(file), [])
        if self._columns and step_name not in self._columns:
            raise ValueError(f"{path} has no column {step_name!r}, so it is not this log. Choose another file.")

    def write(self, rows: list[Row]) -> None:
        cells = [
            {name: "" if x is None else str(x) for name, x in values.items() if not isinstance(x, np.ndarray)}
            for _, _, values in rows
        ]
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
        from tensorboardX import FileWriter, summary

        self._writer, self._summary = FileWriter(folder, flush_secs=2, filename_suffix=f".{os.getpid()}"), summary

    def write(self, rows: list[Row]) -> None:
        """One event for each row. One for each number would take ten times as long."""
        for step, when, values in rows:
            event = self._summary.Summary()
            for name, value in values.items():
                if isinstance(value, np.ndarray):
                    event.MergeFrom(self._describe(name, value))
                elif value is not None:
                    event.value.add(tag=name, simple_value=float(value))
            self._writer.add_summary(event, step, when)

    def _describe(self, name: str, array: np.ndarray) -> Any:
        if array.dtype == np.uint8 and array.shape[2:] == (3,):
            return self._summary.image(name, array, dataformats="HWC")
        finite = array[np.isfinite(array)]
        return self._summary.histogram(name, finite, _HISTOGRAM_BINS) if finite.size else self._summary.Summary()

    def close(self) -> None:
        self._writer.close()


def _give_way() -> None:
    """Take only the time that others leave."""
    with contextlib.suppress(AttributeError, OSError):  # Each system has what it has.
        os.nice(19)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def main(csv_path: str, tensorboard: str, step_name: str) -> None:
    with contextlib.ExitStack() as stack:
        outputs: list[CsvFile | EventFile] = [CsvFile(Path(csv_path), step_name)] if csv_path else []
        if tensorboard:
            outputs.append(stack.enter_context(contextlib.closing(EventFile(tensorboard))))
        _give_way()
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
