"""Keeps compiled kernels on disk, in place of Numba's own cache.

Numba's overlooks a change in any file but the kernel's own, hands damaged machine code to LLVM, and cannot
read a folder that it cannot write. Here each compiled signature is one file, named after all that went into
it. A file is renamed into place and starts with a checksum, so processes need no lock.
"""

import hashlib
import itertools
import json
import os
import pickle
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from numba.core import bytecode, caching, compiler, config, serialize, sigutils
from numba.core.types.containers import BaseNamedTuple, BaseTuple
from numba.misc.appdirs import user_cache_dir

from cyp_model.times import DAY

KEPT_REVISIONS = 4  # Of one signature, so that releases or branches that share a folder do not take turns.
KEPT_UNUSED_SECONDS = 30 * DAY

_STARTED = time.time()
_CHECKSUM_BYTES = 32
# Several times as quick as parsing the file. An import that it finds in a string does no harm.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_COMMENT_OR_ALIAS = re.compile(r"#.*|\bas +\w+")

# Numba tells a function's symbols apart by a counter that starts at 1 in each process. Two signatures
# that different processes cached could share a symbol, and one would then run the other's code.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class KernelCache(caching.NullCache):
    """The cache of one kernel. Numba's dispatcher calls `load_overload` and `save_overload`."""

    def __init__(self, dispatcher: Any) -> None:
        """Raises OSError if the kernel has no source file."""
        function = dispatcher.py_func
        path = Path(function.__code__.co_filename)
        package = function.__globals__.get("__package__") or ""
        self._function = function
        self._options = json.dumps(dispatcher.targetoptions, default=sorted)
        self._sources = source_files(path, package)
        self._revision = _digest(sorted(self._sources.values()))
        self._folders = _cache_folders(path.parents[package.count(".")])

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if no folder has a sound copy."""
        context.refresh()
        if self._sources_changed():
            return None
        name = self._file_name(signature, context)
        for folder in self._folders:
            payload = _read(folder / name)
            if payload is None:
                continue
            saved_signature, parts = pickle.loads(payload)
            if saved_signature == sigutils.normalize_signature(signature):
                return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Writes to the first folder that takes the file, if any does."""
        # Such code holds addresses that are valid in this process alone.
        if compiled.library.has_dynamic_globals or compiled.lifted or self._sources_changed():
            return
        name = self._file_name(signature, compiled.target_context)
        payload = serialize.dumps((sigutils.normalize_signature(signature), compiled._reduce()))
        for folder in self._folders:
            with suppress(OSError):
                _write(folder / name, payload)
                _remove_stale_files(folder / name)
                return

    def _sources_changed(self) -> bool:
        """After an upgrade under a running process, the files may not be the code that it imported."""
        try:
            return any(_STARTED < path.stat().st_ctime <= time.time() for path in self._sources)
        except OSError:
            return True

    def _file_name(self, signature: Any, context: Any) -> str:
        function = self._function
        arguments, result = sigutils.normalize_signature(signature)
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        variant = [
            [function.__module__, function.__qualname__, self._options, serialize.dumps(captured)],
            [_describe_type(kind) for kind in (*arguments, result)],
            [sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__],
            [context.codegen().magic_tuple(), config.OPT, config.BOUNDSCHECK, config.DEBUGINFO_DEFAULT],
        ]
        revision = _digest([self._revision, function.__code__.co_firstlineno])
        return f"{function.__name__}-{_digest(variant)}.{revision}.kernel"


class _SourceFile(NamedTuple):
    digest: str
    imports: list[tuple[Path, str]]  # Each file, and the package that holds it.


@cache
def source_files(path: Path, package: str) -> dict[Path, str]:
    """The digest of a file in `package`, and of each of our files that it imports, directly or not."""
    digests = {}
    waiting = [(path, package)]
    while waiting:
        path, package = waiting.pop()
        if path not in digests:
            source = _scan(path, package)
            digests[path] = source.digest
            waiting += source.imports
    return digests


@cache
def _scan(path: Path, package: str) -> _SourceFile:
    text = path.read_text("utf-8", "surrogateescape")
    imports = []
    for module in _imported_modules(text, package):
        file = _module_file(module, package)
        if file:
            holder = module if file.stem == "__init__" else module.rpartition(".")[0]
            imports.append((file, holder))
    return _SourceFile(_digest([package, path.name, text]), imports)


def _imported_modules(text: str, package: str) -> Iterator[str]:
    for origin, listed in _IMPORT.findall(text):
        if origin.startswith("."):
            origin = resolve_name(origin, package)
        for name in re.findall(r"[\w.*]+", _COMMENT_OR_ALIAS.sub("", listed)):
            if not origin:  # `import a.b` gives the use of `a` too.
                yield from itertools.accumulate(name.split("."), "{}.{}".format)
            elif _module_file(f"{origin}.{name}", package):
                yield f"{origin}.{name}"
            else:
                yield origin


def _module_file(module: str, importing_package: str) -> Path | None:
    """Where a module of ours is, without importing it. Ours are `cyp_*` and the importer's own package."""
    top = module.partition(".")[0]
    is_ours = top.startswith("cyp_") or top == importing_package.partition(".")[0]
    return _files_of_package(top).get(module) if top and is_ours else None


@cache
def _files_of_package(package: str) -> dict[str, Path]:
    spec = find_spec(package)
    files = {}
    for root in (spec and spec.submodule_search_locations) or ():
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            holder = package + folder.removeprefix(root).replace(os.sep, ".")
            for name in names:
                if name.endswith(".py"):
                    module = f"{holder}.{name.removesuffix('.py')}"
                    files[module.removesuffix(".__init__")] = Path(folder, name)
    return files


def _describe_type(kind: Any) -> Any:
    """Numba's name for a named tuple omits the fields, whose order a file that calls the kernel may set."""
    if isinstance(kind, BaseNamedTuple):
        return [kind.instance_class, kind.fields, [_describe_type(item) for item in kind]]
    if isinstance(kind, BaseTuple):
        return [_describe_type(item) for item in kind]
    return str(kind)


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


@cache
def _cache_folders(package_folder: Path) -> list[Path]:
    """The places that Numba would use, in its order."""
    folders = [package_folder / "__pycache__"]
    if config.CACHE_DIR:
        folders.insert(0, Path(config.CACHE_DIR))
    users_folder = Path(user_cache_dir("numba"))
    if users_folder.is_absolute():  # It starts with "~" for a user with no home.
        folders.append(users_folder)
    return [folder / "cyp-kernels" for folder in folders]


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(path, payload):
        return None
    with suppress(OSError):
        os.utime(path)  # Marks it as used.
    return payload


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{secrets.token_hex(8)}")
    try:
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_stale_files(newest: Path) -> None:
    """Removes the older revisions of a signature, and whatever else in its folder is long unused."""
    variant = newest.name.partition(".")[0]
    last_used = {}
    for entry in os.scandir(newest.parent):
        with suppress(OSError):  # Another process may be tidying too.
            last_used[entry.name] = entry.stat().st_mtime
    revisions = [name for name in last_used if name.startswith(variant)]
    revisions.sort(key=last_used.__getitem__, reverse=True)
    oldest_kept = time.time() - KEPT_UNUSED_SECONDS
    unused = [name for name, used in last_used.items() if used < oldest_kept]
    for name in revisions[KEPT_REVISIONS:] + unused:
        with suppress(OSError):
            newest.with_name(name).unlink()
