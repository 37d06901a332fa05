"""The output folder: a Parquet file for each day, made from the state that each day's run left.

2024-01-01.parquet          what training reads
_state/2024-01-01.parquet   what that day's files held: sums, and single requests near midnight
"""

import fcntl
import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cyp_model.errors import CypError
from cyp_trainer.aggregation.days import day_name
from cyp_trainer.reading.files import STATE
from cyp_trainer.reading.workspace import Workspace, literal, path_literal

MIN_ROWS_TO_JUDGE = 100
MAX_SHARE_LOST = 0.5
THINNED = 0.05  # An hour with a smaller share of its former rows is lost.


def read_parquet(paths: Iterable[Path]) -> str:
    return f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning = false)"


def write_parquet(work: Workspace, sql: str, path: Path, note: str = "") -> int:
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, KV_METADATA {{cyp: {literal(note)}}}"
    return int(work.one(f"COPY ({sql}) TO {literal(path.absolute())} ({options})")[0])


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def state(self) -> Path:
        return self.path / STATE

    @property
    def drafts(self) -> Path:
        return self.state / "drafts"

    def state_files(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self.state.glob("*.parquet"))}

    def check_replacement(self, work: Workspace, day: int, hours: Counter[int]) -> None:
        """Files that hold another part of the day would lose the part that is here."""
        path = self.state_files().get(day_name(day))
        if path is None:
            return
        (note,) = work.one(f"SELECT value FROM parquet_kv_metadata({path_literal(path)}) WHERE key = 'cyp'")
        stored = Counter(dict(json.loads(note)))
        lost = sum(rows for hour, rows in stored.items() if hours[hour] < THINNED * rows)
        if stored.total() >= MIN_ROWS_TO_JUDGE and lost > MAX_SHARE_LOST * stored.total():
            raise CypError(
                f"These files would replace {day_name(day)} in {self.path}, but lack most of what it holds. "
                "Name all of that day's files, leave it out with --since or --until, or pass --force."
            )

    def commit(self, days: dict[str, Path | None], states: dict[str, Path]) -> None:
        """Each rename is atomic. The state moves last, so running an interrupted job again mends it."""
        for name, draft in days.items():
            if draft is None:
                (self.path / f"{name}.parquet").unlink(missing_ok=True)
            else:
                draft.replace(self.path / f"{name}.parquet")
        for name, draft in states.items():
            draft.replace(self.state / f"{name}.parquet")


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    folder = Folder(path)
    if path.exists() and not folder.state.is_dir() and (path.is_file() or any(path.glob("[!._]*"))):
        raise CypError(f"{path} holds other files. Give --out a new folder, or one that cyp aggregate made.")
    folder.state.mkdir(parents=True, exist_ok=True)
    with (folder.state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Runs take turns, as neighbouring days write each other's files.
        folder.drafts.mkdir(exist_ok=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder.drafts)
