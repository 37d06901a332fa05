"""From the names that a user gives to the files that they mean."""

import glob
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.reading.options import ReadOptions

STATE = "_state"  # in a folder that `cyp aggregate` writes
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_files(paths: Paths) -> list[Path]:
    """Each file once, however often and by whatever link it is named."""
    files: dict[tuple[int, int], Path] = {}
    for name in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(name).expanduser()
        if STATE in (path.name, path.parent.name):  # The shell's days/* has it, and it repeats the days.
            continue
        found = [file for match in _matches(path) for file in _files_in(match)]
        if not found:
            raise CypError(f"{name}: {'the folder has no files' if path.exists() else 'no such file'}.")
        for file in found:
            status = file.stat()
            files.setdefault((status.st_dev, status.st_ino), file)
    if not files:
        raise CypError("No file was named. Give a file, a folder or a glob.")
    return list(files.values())


def _matches(path: Path) -> list[Path]:
    """A wildcard passes over the same names as a folder's listing, at any depth."""
    if path.exists():
        return [path]
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return [match for match in matches if all(part in path.parts or _is_data(part) for part in match.parts)]


def _is_data(name: str) -> bool:
    """Markers such as _SUCCESS, a job's _temporary parts, checksums and Excel's lock files are not data."""
    return not name.startswith((".", "_", "~$"))


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if _is_data(child.name):
            yield from _files_in(child)


def in_window(files: list[Path], options: ReadOptions) -> list[Path]:
    """Leaves out the days of `cyp aggregate` that --since and --until rule out, without opening them."""

    def is_wanted(path: Path) -> bool:
        if not (re.fullmatch(r"\d{4}-\d\d-\d\d\.parquet", path.name) and (path.parent / STATE).is_dir()):
            return True
        start = datetime.fromisoformat(path.stem).replace(tzinfo=UTC).timestamp()
        return (options.since or -math.inf) < start + 86400 and start < (options.until or math.inf)

    return list(filter(is_wanted, files)) or files[:1]


def fingerprint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": path.name, "bytes": path.stat().st_size, "sha256": digest}
