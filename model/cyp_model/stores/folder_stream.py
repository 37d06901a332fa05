"""The stream of feedback in a folder store, as the SQLite file NAME/feedback.sqlite."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cyp_model.stores.backend import StoreError
from cyp_model.stores.stream import StreamEntry, StreamPosition

_BUSY_SECONDS = 5
# EXTRA makes a commit survive a power cut. An id is the microsecond of arrival.
_OPEN = """
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, start INTEGER, size INTEGER, body BLOB);
"""
_FIRST = "SELECT start FROM entries ORDER BY id LIMIT 1"
_LAST = "SELECT id, start + size FROM entries ORDER BY id DESC LIMIT 1"
_NEXT = "SELECT id, size, body FROM entries WHERE id > ? ORDER BY id LIMIT ?"


class FolderStream:
    """`Stream` says what each method does."""

    def __init__(self, root: Path, name: str) -> None:
        self._file = root / name / "feedback.sqlite"

    def append(self, body: bytes, size: int, limit: int) -> bool:
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            (first_start,) = database.execute(_FIRST).fetchone() or (0,)
            last_id, start = database.execute(_LAST).fetchone() or (0, 0)
            if start - first_start + size > limit:
                return False
            entry_id = max(last_id + 1, time.time_ns() // 1000)
            database.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (entry_id, start, size, body))
            return True

    def read(self, after: StreamPosition, count: int) -> list[StreamEntry]:
        with self._opened() as database:
            rows = database.execute(_NEXT, (_id_of(after), count)).fetchall()
        return [StreamEntry(divmod(entry_id, 1000), size, body) for entry_id, size, body in rows]

    def trim(self, last: StreamPosition) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM entries WHERE id <= ?", (_id_of(last),))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """A connection for each call, since none may be shared with another thread or a fork."""
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, _BUSY_SECONDS)) as database, database:
                database.executescript(_OPEN)
                yield database
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot use {self._file} ({error}); check its disk and its owner") from None


def _id_of(position: StreamPosition) -> int:
    millisecond, place = position
    return 1000 * millisecond + place
