"""The program that writes a log: `writer.py CSV TENSORBOARD STEP_NAME`. It imports neither JAX nor jaxenv.

It reads pickled lists of rows until its input ends.
"""

import contextlib
import csv
import itertools
import os
import pickle
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Row = tuple[int, float, dict[str, Any]]  # The step, the time and the values.
_HISTOGRAM_BINS = 64


class CsvFile:
    """Adds to a file that an editor or a spreadsheet may have saved, and keeps its cells, line ends and mark."""

    def __init__(self, path: Path, step_name: str) -> None:
        self._path, self._step_name = path.resolve(), step_name  # A link stays one when the file is replaced.
        try:
            self._header = self._read_header()
        except UnicodeDecodeError:
            raise OSError(f"{path} is not UTF-8 text. Save it as UTF-8, or choose another file.") from None
        except csv.Error as error:
            raise OSError(f"{path} is damaged ({error}). Mend its quotation marks, or choose another file.") from None
        if self._header and self._column_of(step_name) is None:
            raise OSError(
                f"{path} has no column {step_name!r} in its first row, {self._header}, so it is not this log. Put the "
                "names first and save it with commas between the cells, or choose another file."
            )

    def write(self, rows: list[Row]) -> None:
        records = [{self._step_name: str(step), **cells} for step, _, values in rows if (cells := _cells(values))]
        names = dict.fromkeys(name for record in records for name in record)
        if new := [_as_text(name) for name in names if self._column_of(name) is None]:
            self._widen([*self._header, *new])
        columns = {name: self._column_of(name) for name in names}
        numbered: list[Any] = [{columns[name]: cell for name, cell in record.items()} for record in records]
        with self._path.open("a", newline="", encoding="utf-8") as file:
            file.write(self._line_end if records and self._ends_mid_line() else "")
            csv.DictWriter(file, range(len(self._header)), lineterminator=self._line_end).writerows(numbered)

    def _read_header(self) -> list[str]:
        """The header, made as wide as the widest row, so that a new column holds nothing of the old rows."""
        with self._path.open(newline="", encoding="utf-8") as file:
            first_line = file.readline()
        self._encoding = "utf-8-sig" if first_line.startswith("\ufeff") else "utf-8"
        self._line_end = first_line[len(first_line.rstrip("\r\n")) :] or "\n"
        rows = self._rows()
        header = next(rows, [])
        return header + [""] * (max(map(len, rows), default=0) - len(header))

    def _rows(self) -> Iterator[list[str]]:
        """The file's rows, from the header on."""
        with self._path.open(newline="", encoding=self._encoding) as file:
            yield from itertools.dropwhile(lambda row: not "".join(row).strip(), csv.reader(file, strict=True))

    def _column_of(self, name: str) -> int | None:
        """A spreadsheet may drop the apostrophe, and a person may put a space after each comma."""
        for headings in (self._header, [heading.strip() for heading in self._header]):
            for spelling in (_as_text(name), name):
                if spelling in headings:
                    return headings.index(spelling)
        return None

    def _ends_mid_line(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            return file.read() not in (b"", b"\n", b"\r")

    def _widen(self, header: list[str]) -> None:
        draft = self._path.with_name(f".{self._path.name}.draft")
        with draft.open("w", newline="", encoding=self._encoding) as file:
            writer = csv.writer(file, lineterminator=self._line_end)
            writer.writerow(header)
            old_rows = filter(None, itertools.islice(self._rows(), 1, None))
            writer.writerows(row + [""] * (len(header) - len(row)) for row in old_rows)
        shutil.copymode(self._path, draft)
        draft.replace(self._path)
        self._header = header


def _cells(values: dict[str, Any]) -> dict[str, str]:
    return {name: "" if x is None else str(x) for name, x in values.items() if not isinstance(x, np.ndarray)}


def _as_text(name: str) -> str:
    """A spreadsheet would run a name like "=1+1". One like "-loss" can call nothing, and programs look it up."""
    is_formula = name.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[^\W\d][\w/.]*", name)
    return f"'{name}" if is_formula else name


class EventFile:
    def __init__(self, folder: str) -> None:
        from tensorboardX import FileWriter, summary

        self._writer, self._summary = FileWriter(folder, flush_secs=2, filename_suffix=f".{os.getpid()}"), summary

    def write(self, rows: list[Row]) -> None:
        """Write one event for each row. One for each number would take ten times as long."""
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


def _lower_priority() -> None:
    """Take only the time that others leave."""
    with contextlib.suppress(AttributeError, OSError):  # Each system has what it has.
        os.nice(19)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def main(csv_path: str, tensorboard: str, step_name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # A scheduler sends it to every process. The last rows are to come.
    with contextlib.ExitStack() as stack:
        outputs: list[CsvFile | EventFile] = [CsvFile(Path(csv_path), step_name)] if csv_path else []
        if tensorboard:
            outputs.append(stack.enter_context(contextlib.closing(EventFile(tensorboard))))
        _lower_priority()
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # The second, if the logger was killed mid-message.
            while True:
                rows = pickle.load(sys.stdin.buffer)
                for output in outputs:
                    output.write(rows)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.stdout.buffer.write(str(error).encode(errors="backslashreplace"))  # UTF-8, whatever the locale is.
        sys.exit(1)
