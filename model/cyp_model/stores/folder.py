"""A store in a folder: NAME/state.json, and one NAME/UPLOAD.safetensors a version."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cyp_model.stores.backend import CHUNK_BYTES, StoreError

# Matches only what a store wrote, so that a file which somebody left in the folder is never collected.
_UPLOADS = f"{'[0-9a-f]' * 12}-{'[0-9a-f]' * 8}.safetensors"


class FolderBackend:
    """`Backend` says what each method does."""

    def __init__(self, root: Path, name: str) -> None:
        self.location = str(root)
        self._folder = root / name
        self._state = self._folder / "state.json"
        self.state_location = str(self._state)

    def read_state(self) -> bytes:
        with self._explained(), suppress(FileNotFoundError):
            return self._state.read_bytes()
        return b""

    def swap_state(self, old: bytes, new: bytes) -> bool:
        with self._explained():
            self._folder.mkdir(parents=True, exist_ok=True)
            with _locked(self._folder / "lock"):
                if self.read_state() != old:
                    return False
                draft = self._state.with_suffix(".draft")
                _write_to_disk(draft, [new])
                draft.replace(self._state)
                sync_to_disk(self._folder)  # Or a crash could bring back a state whose files are collected.
                return True

    def write(self, upload: str, chunks: Iterable[memoryview]) -> None:
        with self._explained():
            _write_to_disk(self._file(upload), chunks)

    def has(self, upload: str, size: int) -> bool:
        with self._explained():
            return self._file(upload).is_file()

    def read(self, upload: str, size: int) -> Iterator[bytes]:
        with self._explained(), suppress(FileNotFoundError), self._file(upload).open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    def uploads(self) -> set[str]:
        with self._explained():
            return {path.stem for path in self._folder.glob(_UPLOADS) if path.is_file()}

    def delete(self, uploads: set[str]) -> None:
        with self._explained():
            for upload in uploads:
                self._file(upload).unlink(missing_ok=True)

    def _file(self, upload: str) -> Path:
        return self._folder / f"{upload}.safetensors"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot use the folder {self._folder} ({error.strerror}); mend it or pick another"
            ) from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would not do, if a worker was forked meanwhile.


def _write_to_disk(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def sync_to_disk(path: Path) -> None:
    """Returns once a file, or the names in a folder, would survive a crash."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
