"""Where models are published: Redis or a folder, behind one interface."""

import os
import re
from pathlib import Path

from cyp_model.stores.backend import MissingModelError, StoreError
from cyp_model.stores.folder import FolderBackend
from cyp_model.stores.folder_stream import FolderStream
from cyp_model.stores.learned import Learned
from cyp_model.stores.state import Entry, State
from cyp_model.stores.store import Published, Store

__all__ = ["Entry", "MissingModelError", "Published", "State", "Store", "StoreError", "open_store"]

_ADDRESS = re.compile(r"[^/]+:\d+(/\d*)?|[^/]*:[^/]*@.+")


def open_store(location: str | os.PathLike[str], name: str = "default") -> Store:
    """`location` is a Redis URL or a folder. Nothing is contacted or created until the store is used."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise StoreError(f"{name!r} cannot name a model; use up to 64 letters, digits, '_', '.' and '-'")
    location = os.fspath(location)
    if "://" not in location and not re.match(r"(rediss?(\+\w+)?|unix):", location):
        if _ADDRESS.fullmatch(location):  # The message leaves it out, since it may hold a password.
            raise StoreError("the store looks like an address; begin it with redis://, or ./ for a folder")
        root = Path(location).expanduser()
        learned = Learned(FolderBackend(root, f"{name}/learned"))
        return Store(FolderBackend(root, name), name, FolderStream(root, name), learned)

    from cyp_model.stores.redis_backend import RedisBackend  # A folder need not wait for these imports.
    from cyp_model.stores.redis_stream import RedisStream

    backend = RedisBackend(location, name)
    learned = Learned(RedisBackend(location, name, "learned:"))
    return Store(backend, name, RedisStream(backend, name), learned)
