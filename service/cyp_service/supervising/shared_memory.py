"""Files with no name, which hold a model once for all the processes that map them."""

import os
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import IO


def shared_file(chunks: Iterable[bytes | memoryview]) -> IO[bytes]:
    """The system frees the file when the last process has closed and unmapped it, however that one ends."""
    file = _empty_file()
    try:
        file.writelines(chunks)
        file.flush()
    except BaseException:
        file.close()
        raise
    return file


def _empty_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Linux, where this needs no writable file system.
        return os.fdopen(os.memfd_create("cyp-model"), "w+b")
    return TemporaryFile()
