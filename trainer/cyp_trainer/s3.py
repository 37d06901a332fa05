"""Files on S3, as local ones. Arrow's client takes its credentials where the AWS SDK looks for them.

An object's local copy is at `SCRATCH/s3:/BUCKET/KEY`, so a path tells which object it stands for. A listing
makes an empty placeholder for each object, and `fetch` fills in those that are needed.
"""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow import fs

from cyp_model.errors import CypError

SCHEME = "s3:"
UNCHANGED = (0, 0)  # the times of a placeholder or a copy. A file with others has been written since.
UPLOADS = "_uploads"  # in a folder on S3: a run's files, until all have arrived
JOURNAL = "journal.json"
TRANSFERS = 8  # at once

Listing = dict[str, tuple[int, int]]  # by BUCKET/KEY: the size, and when it was written


def is_url(name: str | os.PathLike[str]) -> bool:
    """A `Path` has lost one of the two slashes."""
    return os.fspath(name).startswith(f"{SCHEME}/")


def name_of(path: Path) -> str:
    """What the user calls a file: its URL, if it is or stands for an object."""
    return f"{SCHEME}//{_key(path)}" if SCHEME in path.parts else str(path)


def listed(url: str | Path, scratch: Path) -> Path:
    """The local path for a file, a folder or a glob, with a placeholder for each object that it may mean."""
    with _client(url) as client:
        _make_placeholders(_listing(client, _before_wildcards(client, _key(Path(url)))), scratch)
    return scratch / url


def fetch(paths: Iterable[Path]) -> None:
    """Downloads those of the paths that are placeholders."""
    placeholders = [path for path in paths if SCHEME in path.parts and _is_placeholder(path)]
    if placeholders:
        with _client(placeholders[0]) as client, ThreadPoolExecutor(TRANSFERS) as pool:
            list(pool.map(partial(_download, client), placeholders))


@contextmanager
def output_file(target: str | Path) -> Iterator[Path]:
    """A local path to write or add to. For a URL, the file is uploaded if the block ends well."""
    if not is_url(target):
        yield Path(target)
        return
    with tempfile.TemporaryDirectory(prefix="cyp-") as scratch:
        path = listed(target, Path(scratch))
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
        if _is_written(path):
            with _client(target) as client:
                _upload(client, path, _key(path))


@contextmanager
def output_folder(url: str | Path) -> Iterator[Path]:
    """A local folder. For a URL it holds placeholders, and if the block ends well, all its changes reach S3.

    S3 has no locks. Each run uploads its files aside and then looks for another's, so two never both commit.
    """
    if not is_url(url):
        yield Path(url)
        return
    root = _key(Path(url))
    with tempfile.TemporaryDirectory(prefix="cyp-") as scratch:
        with _client(url) as client:
            _finish_uploads(client, root)
            before = _listing(client, root)
        placeholders = _make_placeholders(before, Path(scratch))
        folder = Path(scratch, url)
        yield folder
        written = [path for path in folder.rglob("*") if _is_written(path)]
        aside = f"{root}/{UPLOADS}/{uuid.uuid4().hex}"
        moves = {f"{aside}/{number}": _key(path) for number, path in enumerate(written)}
        journal = {"move": moves, "delete": [_key(path) for path in placeholders if not path.exists()]}
        with _client(url) as client, ThreadPoolExecutor(TRANSFERS) as pool:
            list(pool.map(partial(_upload, client), written, moves))
            if {key: stamp for key, stamp in _listing(client, root).items() if key not in moves} != before:
                client.delete_dir(aside)
                raise CypError(
                    f"Another run is changing {name_of(folder)}. This one wrote nothing: repeat it."
                )
            with client.open_output_stream(f"{aside}/{JOURNAL}") as stream:  # From here on, it has happened.
                stream.write(json.dumps(journal).encode())
            _finish_uploads(client, root)


def _finish_uploads(client: Any, root: str) -> None:
    """Carries out each journal, which an interrupted run may have left."""
    uploads = _listing(client, f"{root}/{UPLOADS}")
    for name in filter(lambda key: key.endswith(f"/{JOURNAL}"), uploads):
        with client.open_input_stream(name) as stream:
            journal = json.load(stream)
        for draft, key in journal["move"].items():
            if draft in uploads:
                client.move(draft, key)
        for key in _listing(client, root).keys() & journal["delete"]:
            client.delete_file(key)
        client.delete_dir(name.removesuffix(f"/{JOURNAL}"))


@contextmanager
def _client(url: str | Path) -> Iterator[Any]:
    try:
        yield fs.S3FileSystem(
            endpoint_override=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
            region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        )
    except OSError as error:
        remedy = "Check the bucket, the AWS credentials, AWS_REGION and AWS_ENDPOINT_URL"
        raise CypError(
            f"{name_of(Path(url))}: {str(error).splitlines()[0].rstrip('.')}. {remedy}."
        ) from error


def _key(path: Path) -> str:
    """BUCKET/KEY, as Arrow names an object."""
    parts = path.parts[path.parts.index(SCHEME) + 1 :]
    if not parts or ".." in parts:
        raise CypError(f"{SCHEME}//{'/'.join(parts)} cannot be used. Name a bucket, and keys without '..'.")
    return "/".join(parts)


def _before_wildcards(client: Any, key: str) -> str:
    """The folder that holds all that a glob can match. A name that exists is no glob."""
    folder = re.sub(r"/[^/]*[*?\[].*", "", key)
    return key if folder == key or client.get_file_info(key).type != fs.FileType.NotFound else folder


def _listing(client: Any, key: str) -> Listing:
    """The object of that name, or else those below it."""
    found = [client.get_file_info(key)]
    if found[0].type == fs.FileType.Directory:
        found = client.get_file_info(fs.FileSelector(key, recursive=True))
    elif client.get_file_info(key.partition("/")[0]).type == fs.FileType.NotFound:
        raise FileNotFoundError("there is no such bucket")
    return {info.path: (info.size, info.mtime_ns) for info in found if info.is_file}


def _make_placeholders(keys: Iterable[str], scratch: Path) -> list[Path]:
    paths = [scratch / SCHEME / _key(Path(SCHEME, key)) for key in keys]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, UNCHANGED)
    return paths


def _is_written(path: Path) -> bool:
    return path.is_file() and path.stat().st_mtime > 0


def _is_placeholder(path: Path) -> bool:
    return path.is_file() and not _is_written(path) and not path.stat().st_size


def _download(client: Any, path: Path) -> None:
    fs.copy_files(
        _key(path), str(path), source_filesystem=client, destination_filesystem=fs.LocalFileSystem()
    )
    os.utime(path, UNCHANGED)


def _upload(client: Any, path: Path, key: str) -> None:
    fs.copy_files(str(path), key, source_filesystem=fs.LocalFileSystem(), destination_filesystem=client)
