"""The output folder, which a run changes as a whole or not at all.

2024-01-01.parquet     the day's sums, which training reads
_state/2024-01-01.*    the requests that they came from
_state/files.json      the names of those files, by which a missing one shows, and the folder's features
_state/_drafts/        what the current run has written, and once it is complete, the journal of its changes
"""

import fcntl
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyp_model.errors import CypError
from cyp_model.stores.folder import sync_to_disk
from cyp_trainer import s3
from cyp_trainer.aggregation.days import day_name, day_named
from cyp_trainer.aggregation.kept_features import Levels
from cyp_trainer.aggregation.state import FolderState
from cyp_trainer.reading.inputs.files import STATE

INDEX = "files.json"
DAY_NAME = r"(\d{4}-\d\d-\d\d|undated)"


@dataclass(frozen=True)
class Folder:
    path: Path  # absolute, as Spark's executors have another working directory

    @property
    def drafts(self) -> Path:
        return self.path / STATE / "_drafts"

    @property
    def journal(self) -> Path:
        return self.drafts / "journal.json"

    def day_file(self, day: int) -> Path:
        return self.path / f"{day_name(day)}.parquet"

    def days(self) -> set[int]:
        return {day_named(path.stem) for path in _named(self.path, rf"{DAY_NAME}\.parquet")}

    def state(self) -> FolderState:
        """Deleting a day's file drops the day. Deleting any of a day's state leaves only its sums."""
        present = FolderState(frozenset(self._state_files()))
        names = self._index().get("files", [path.name for path in present.files])
        listed = FolderState(frozenset(self.path / STATE / name for name in names))
        return listed.on(self.days() - (listed - present).days)

    def features(self) -> Levels:
        return dict(self._index().get("features", {}))

    def first_position(self) -> int:
        """Whether the log's positions count from 0 or from 1, which a run of clicks alone cannot show."""
        return int(self._index().get("first_position", 1))

    def _index(self) -> dict[str, Any]:
        path = self.path / STATE / INDEX
        s3.fetch([path])
        return json.loads(path.read_text()) if path.exists() else {}

    def old_state_files(self) -> list[Path]:
        """Those that release 0.1.0 wrote. Its files of clicks come after the requests that they join."""
        files = _named(self.drafts.parent, rf"{DAY_NAME}(-clicks)?\.parquet")
        return sorted(files, key=lambda path: path.stem.endswith("-clicks"))

    def _state_files(self) -> list[Path]:
        return _named(self.drafts.parent, rf"{DAY_NAME}\.\w+\.\w+\.parquet")

    def commit(
        self, state: FolderState, sums: dict[int, Path], features: Levels, first_position: int
    ) -> None:
        """Makes `state` the folder's state, and moves the drafts of days' sums into place."""
        moves = {path.name: f"{STATE}/{path.name}" for path in state.files if path.parent == self.drafts}
        moves |= {path.name: self.day_file(day).name for day, path in sums.items()}
        files = sorted(path.name for path in state.files)
        index = {"files": files, "features": features, "first_position": first_position}
        (self.drafts / INDEX).write_text(json.dumps(index))
        moves[INDEX] = f"{STATE}/{INDEX}"
        unused = {*self._state_files(), *self.old_state_files()} - state.files
        journal = self.drafts / "unfinished.json"
        journal.write_text(json.dumps({"move": moves, "delete": [path.name for path in unused]}))
        for name in [*moves, journal.name]:
            sync_to_disk(self.drafts / name)
        journal.rename(self.journal)  # From here on, the run has happened.
        sync_to_disk(self.drafts)
        self.finish()

    def finish(self) -> None:
        """Carries out the journal, which an interrupted run may have left, and deletes all other drafts."""
        if self.journal.exists():
            changes = json.loads(self.journal.read_text())
            for draft, target in changes["move"].items():
                if (self.drafts / draft).exists():
                    (self.drafts / draft).replace(self.path / target)
            for name in changes["delete"]:
                (self.path / STATE / name).unlink(missing_ok=True)
            sync_to_disk(self.path)
            sync_to_disk(self.path / STATE)
        if self.drafts.exists():
            shutil.rmtree(self.drafts)


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    """Waits for other runs on the folder to end."""
    folder = Folder(path.absolute())
    state = path / STATE
    if path.exists() and not state.is_dir() and (path.is_file() or any(path.glob("[!._]*"))):
        raise CypError(
            f"{s3.name_of(path)} holds other files. Give --out a new folder, or one that cyp aggregate made."
        )
    state.mkdir(parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder.finish()
        folder.drafts.mkdir()
        try:
            yield folder
        finally:
            folder.finish()


def _named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
