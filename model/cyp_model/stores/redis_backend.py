"""A store in Redis: cyp:{NAME}:state, and cyp:{NAME}:chunk:UPLOAD:N. The braces are Cluster's hash tag."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from redis import exceptions

from cyp_model.stores.backend import CHUNK_BYTES, StoreError
from cyp_model.stores.redis_url import RedisUrl

# Scripts do not roll back, so SET is the only change. A full Redis refuses it, except in a script that has
# already run a write command: deleting a key that never exists lets a rollback through.
_SWAP = """
local current = redis.call('GET', KEYS[1]) or ''
if current == ARGV[2] then return 1 end
if current ~= ARGV[1] then return 0 end
redis.pcall('DEL', KEYS[1] .. ':absent')
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""

_REMEDIES = (
    (exceptions.OutOfMemoryError, "raise its maxmemory, or run `cyp models collect --keep 1`"),
    (exceptions.AuthenticationError, "check the user and password in the URL"),
    (exceptions.NoPermissionError, "grant the user that command on the keys cyp:*"),
    (exceptions.MovedError, "it is a cluster, so begin the URL with redis+cluster://"),
    (exceptions.ReadOnlyError, "name the primary, or use a redis+sentinel:// URL"),
    (exceptions.ClusterDownError, "mend the failed shard, or set cluster-require-full-coverage no"),
    (Exception, "check that it is running and that the URL is right"),
)


class RedisBackend:
    """`Backend` says what each method does."""

    def __init__(self, url: str, name: str, prefix: str = "") -> None:
        """`prefix` comes after the name in each key, and keeps two backends of one model apart."""
        self._url = RedisUrl(url)
        self._client: Any = None
        self._state = f"cyp:{{{name}}}:{prefix}state"
        self._chunks = f"cyp:{{{name}}}:{prefix}chunk:"
        self.location = self._url.location
        self.state_location = f"the key {self._state} in {self.location}"

    def read_state(self) -> bytes:
        with self.connected() as client:
            return client.get(self._state) or b""

    def swap_state(self, old: bytes, new: bytes) -> bool:
        with self.connected() as client:
            return bool(client.eval(_SWAP, 1, self._state, old, new))

    def write(self, upload: str, chunks: Iterable[memoryview]) -> None:
        with self.connected() as client:
            for n, chunk in enumerate(chunks):
                client.set(self._key(upload, n), chunk)

    def has(self, upload: str, size: int) -> bool:
        keys = self._keys(upload, size)
        with self.connected() as client:
            return client.exists(*keys) == len(keys)

    def read(self, upload: str, size: int) -> Iterator[bytes]:
        with self.connected() as client:
            for key in self._keys(upload, size):
                chunk = client.get(key)
                if chunk is None:
                    return
                yield chunk

    def uploads(self) -> set[str]:
        return {upload for upload, _ in self._scan()}

    def delete(self, uploads: set[str]) -> None:
        if not uploads:
            return
        keys = [key for upload, key in self._scan() if upload in uploads]
        if keys:
            with self.connected() as client:
                client.unlink(*keys)

    def _key(self, upload: str, n: int) -> str:
        return f"{self._chunks}{upload}:{n}"

    def _keys(self, upload: str, size: int) -> list[str]:
        return [self._key(upload, n) for n in range(math.ceil(size / CHUNK_BYTES))]

    def _scan(self) -> list[tuple[str, bytes]]:
        """The upload and the key of every chunk."""
        with self.connected() as client:
            keys = client.scan_iter(match=f"{self._chunks}*", count=5000)
            return [(key.decode().split(":")[-2], key) for key in keys]

    @contextmanager
    def connected(self) -> Iterator[Any]:
        """A client, whose errors become StoreErrors."""
        try:
            client = self._client or self._url.connect(self._state)
            self._client = client  # Another thread may clear it at any moment.
            yield client
        # An option in the URL that redis-py does not know is a TypeError.
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError, TypeError) as error:
            self._client = None  # The next call finds the primary afresh.
            cause = self._url.without_passwords(" ".join(str(error).split())).rstrip(".")
            remedy = next(remedy for kind, remedy in _REMEDIES if isinstance(error, kind))
            raise StoreError(f"Redis at {self.location} failed ({cause}); {remedy}") from None
