"""The files of a run. docs/formats.md describes them."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxenv.core.stored import UnknownFormat
from jaxenv.realtime.logger import Logger
from jaxenv.runtime.paths import local_path
from jaxenv.training.runs import assets, checkpoint, files
from jaxenv.training.runs.arrays import Arrays
from jaxenv.training.runs.history import History
from jaxenv.training.runs.spec import FORMAT_VERSION, RunSpec, differences, from_json, to_json

_CHECKPOINTS_KEPT = 2  # The older one is there to fall back on.


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = local_path("A run folder", path).absolute()  # The working directory may change during a run.
        self._as_given = os.fspath(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.csv"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = self.path / "checkpoints"
        self.learning_curve = self.path / "learning_curve.png"
        self.animation = self.path / "policy.gif"
        self._asset_arrays = self.path / assets.ARRAYS_FILE
        self._lock = self.path / ".lock"
        self._draft = self.path / ".config.json.draft"

    @contextlib.contextmanager
    def writing(self, spec: RunSpec, resume: bool) -> Iterator[None]:
        """Claim a folder that has passed `check_usable`."""
        config = to_json(spec)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock).acquire(blocking=False)
        except filelock.Timeout:
            raise FileExistsError(f"Another process is training in {self.path}. Let it finish, or stop it.") from None
        with lock:
            self.check_usable(spec, resume)  # Another process may have been quicker.
            if not self.config.exists():
                self._write_config(config, assets.to_json(spec.asset)[1])
            if spec.config.total_steps > self.read_spec().config.total_steps:
                extended = json.loads(self.config.read_bytes())
                extended["ppo"]["total_steps"] = spec.config.total_steps
                self._write_config(extended)
            yield

    def check_usable(self, spec: RunSpec, resume: bool) -> None:
        """Refuse a folder that holds anything but the same run, to be resumed."""
        if self.path.is_file():
            raise FileExistsError(f"{self.path} is a file. Choose another place for the run folder.")
        if resume and self.config.exists():
            if changed := list(differences(self.read_spec(), spec)):
                raise ValueError(
                    f"The run in {self.path} has {'; '.join(changed)}. Resume it with its own settings, "
                    "which it supplies where you leave them out, and with its own randomize and curriculum. "
                    "Or start a new run in another folder."
                )
        elif self.path.exists() and set(self.path.iterdir()) - self._left_by_a_killed_start():
            remedy = "Choose another folder" + (", or resume the run." if self.config.exists() else ".")
            raise FileExistsError(f"{self.path} is not empty, and nothing in it will be overwritten. {remedy}")

    def read_spec(self) -> RunSpec:
        if not self.config.is_file():
            raise FileNotFoundError(
                f"{self.path} is not a run folder: it has no config.json. Give the one train wrote."
            )
        arrays = self._read_asset_arrays()
        try:
            return dataclasses.replace(from_json(json.loads(self.config.read_bytes()), arrays), folder=self._as_given)
        except UnknownFormat as error:
            raise ValueError(f"{self.path} has {error}. Upgrade jaxenv.") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{self.config} is damaged: {cause}. Mend it, or restore it from a copy.") from error

    @contextlib.contextmanager
    def logging(self, history: History, tensorboard: bool) -> Iterator[Callable[[], None]]:
        """Write metrics.csv anew, and yield a function to call after each iteration."""

        def add_rows(iteration: int) -> None:
            for policy, metrics in history.of_each_policy(iteration):
                table.log(iteration, {"env_steps": iteration * history.spec.steps_per_iteration, **policy, **metrics})

        def log_latest() -> None:
            add_rows(len(history))
            for policy, metrics in history.of_each_policy(len(history)) if board else ():
                tag = "_".join(f"{name}_{value}" for name, value in policy.items())
                board.log(len(history) * history.spec.steps_per_iteration, {k: {tag: x} for k, x in metrics.items()})

        self.metrics.unlink(missing_ok=True)
        with contextlib.ExitStack() as stack:
            table = stack.enter_context(Logger(csv=self.metrics, step_name="iteration"))
            board: Any = stack.enter_context(Logger(tensorboard=self.tensorboard)) if tensorboard else None
            for iteration in range(1, len(history) + 1):
                add_rows(iteration)
            try:
                yield log_latest
            except KeyboardInterrupt:
                with contextlib.suppress(OSError):  # A scheduler signals the writers too. Resuming rebuilds the table.
                    stack.close()
                raise

    def try_checkpoint(self, arrays: Arrays, spec: RunSpec) -> None:
        """Write a checkpoint and remove it again."""
        self._remove_drafts()
        trial = self.checkpoints / f"trial{checkpoint.DRAFT_SUFFIX}"
        checkpoint.write(trial, checkpoint.Checkpoint(arrays, to_json(spec)))
        self._remove_drafts()

    def save_checkpoint(self, iteration: int, arrays: Arrays, spec: RunSpec) -> None:
        if iteration in self._saved_iterations():
            return
        self._remove_drafts()
        config = to_json(spec)
        if (stored := json.loads(self.config.read_bytes()))["format_version"] < FORMAT_VERSION:
            # This comes first, so that an older jaxenv is told to upgrade, and never meets the checkpoint.
            as_it_began = {name: stored[name] for name in ("written_by", "num_devices")}
            self._write_config(config | as_it_began, assets.to_json(spec.asset)[1])
        checkpoint.write(self.checkpoints / str(iteration), checkpoint.Checkpoint(arrays, config))
        for old in self._saved_iterations()[:-_CHECKPOINTS_KEPT]:
            # Renamed first, so that a kill cannot leave half of one under a checkpoint's name.
            shutil.rmtree((self.checkpoints / str(old)).rename(self.checkpoints / f"{old}{checkpoint.DRAFT_SUFFIX}"))

    def read_checkpoint(self) -> Arrays | None:
        """The newest checkpoint, if there is one. It must have been trained as config.json says."""
        saved = self._saved_iterations()
        if not saved:
            return None
        newest = self.checkpoints / str(saved[-1])
        try:
            arrays, config = checkpoint.read(newest)
        except checkpoint.DamagedCheckpoint as error:
            fallback = f"fall back on iteration {saved[-2]}" if len(saved) > 1 else "resume from the start"
            raise ValueError(
                f"The checkpoint {newest} is damaged: {error}. Restore it from a copy, or move it away to {fallback}."
            ) from error
        spec = self.read_spec()
        if config and (changed := list(differences(from_json(config, self._read_asset_arrays()), spec))):
            raise ValueError(
                f"{self.config} disagrees with the checkpoint, which was trained with {'; '.join(changed)}. "
                f"Undo the edit: {newest / checkpoint.CONFIG_COPY} is the original. Other settings need a new run."
            )
        return arrays

    def read(self) -> tuple[RunSpec, Arrays]:
        spec, arrays = self.read_spec(), self.read_checkpoint()
        if arrays is None:
            raise FileNotFoundError(f"{self.path} has no checkpoint yet. Resume the run to finish it.")
        return spec, arrays

    def newest_iteration(self) -> int:
        return max(self._saved_iterations(), default=0)

    def _remove_drafts(self) -> None:
        for unfinished in self.checkpoints.glob(f"*{checkpoint.DRAFT_SUFFIX}*"):
            shutil.rmtree(unfinished)

    def _write_config(self, config: dict[str, Any], asset_arrays: Arrays | None = None) -> None:
        files.write_json(self._draft, config)
        if asset_arrays:
            files.write_npz(self._asset_arrays, asset_arrays)
        files.publish(self._draft, self.config)

    def _left_by_a_killed_start(self) -> set[Path]:
        """The draft is written before the arrays, so it tells them from a file of the user's."""
        return {self._lock, self._draft, self._asset_arrays} if self._draft.exists() else {self._lock}

    def _read_asset_arrays(self) -> Arrays:
        try:
            return files.read_npz(self._asset_arrays) if self._asset_arrays.exists() else {}
        except ValueError as error:
            raise ValueError(f"{self.path} is damaged: {error}. Restore that file from a copy.") from error

    def _saved_iterations(self) -> list[int]:
        return sorted(int(path.name) for path in self.checkpoints.glob("*") if path.name.isdecimal())
