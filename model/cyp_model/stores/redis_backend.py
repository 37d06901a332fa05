"""A store in Redis: cyp:{NAME}:state, and cyp:{NAME}:chunk:UPLOAD:N. The braces are Cluster's hash tag."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from redis import exceptions

from cyp_model.stores.backend import CHUNK_BYTES, StoreError
from cyp_model.stores.redis_url import RedisUrl

# A full Redis refuses SET, except in a script that has already written. So DEL lets a rollback through.
_SWAP = """
local current = redis.call('GET', KEYS[1]) or ''
if current == ARGV[2] then return 1 end
if current ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""

_REMEDIES = (
    (exceptions.OutOfMemoryError, "raise its maxmemory, or run `cyp models collect --keep 1`"),
    (exceptions.AuthenticationError, "check the user and password in the URL"),
    (exceptions.NoPermissionError, "grant the user that command on the keys cyp:*"),
    (exceptions.MovedError, "it is a cluster, so begin the URL with redis+cluster://"),
    (exceptions.ReadOnlyError, "name the primary, or use a redis+sentinel:// URL"),
    (exceptions.DataError, "train or activate another"),
    (Exception, "check that it is running and that the URL is right"),
)


class RedisBackend:
    def __init__(self, url: str, name: str) -> None:
        self._url = RedisUrl(url)
        self._client: Any = None
        self._state = f"cyp:{{{name}}}:state"
        self._chunks = f"cyp:{{{name}}}:chunk:"
        self.location = self._url.location

    def read_state(self) -> bytes:
        with self._redis() as client:
            return client.get(self._state) or b""

    def swap_state(self, old: bytes, new: bytes) -> bool:
        with self._redis() as client:
            return bool(client.eval(_SWAP, 1, self._state, old, new))

    def write(self, upload: str, chunks: Iterable[memoryview]) -> None:
        with self._redis() as client:
            for n, chunk in enumerate(chunks):
                client.set(self._key(upload, n), chunk)

    def has(self, upload: str, size: int) -> bool:
        keys = self._keys(upload, size)
        with self._redis() as client:
            return client.exists(*keys) == len(keys)

    def read(self, upload: str, size: int) -> Iterator[bytes]:
        with self._redis() as client:
            for key in self._keys(upload, size):
                if (chunk := client.get(key)) is None:
                    raise exceptions.DataError("a chunk was evicted or deleted while it was read")
                yield chunk

    def uploads(self) -> set[str]:
        return {upload for upload, _ in self._scan()}

    def delete(self, uploads: set[str]) -> None:
        if uploads and (keys := [key for upload, key in self._scan() if upload in uploads]):
            with self._redis() as client:
                client.unlink(*keys)

    def _key(self, upload: str, n: int) -> str:
        return f"{self._chunks}{upload}:{n}"

    def _keys(self, upload: str, size: int) -> list[str]:
        return [self._key(upload, n) for n in range(-(-size // CHUNK_BYTES))]

    def _scan(self) -> list[tuple[str, bytes]]:
        with self._redis() as client:
            keys = client.scan_iter(match=f"{self._chunks}*", count=5000)
            return [(key.decode().split(":")[3], key) for key in keys]

    @contextmanager
    def _redis(self) -> Iterator[Any]:
        try:
            self._client = self._client or self._url.connect()
            yield self._client
        # An option in the URL that redis-py does not know is a TypeError.
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError, TypeError) as error:
            self._client = None  # The next call finds the primary afresh.
            cause = self._url.without_passwords(" ".join(str(error).split())).rstrip(".")
            remedy = next(remedy for kind, remedy in _REMEDIES if isinstance(error, kind))
            raise StoreError(f"Redis at {self.location} failed ({cause}); {remedy}") from None
