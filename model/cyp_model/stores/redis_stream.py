"""The stream of feedback as a Redis Stream, cyp:{NAME}:feedback."""

from cyp_model.stores.redis_backend import RedisBackend
from cyp_model.stores.stream import StreamEntry, StreamPosition

# An entry reads as {id, {'start', start, 'size', size, 'body', body}}.
_APPEND = """
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
local start = last and last[2][2] + last[2][4] or 0
local used = first and start - first[2][2] or 0
if used + ARGV[2] > tonumber(ARGV[3]) then return 0 end
redis.call('XADD', KEYS[1], '*', 'start', string.format('%d', start), 'size', ARGV[2], 'body', ARGV[1])
return 1
"""


class RedisStream:
    """`Stream` says what each method does."""

    def __init__(self, backend: RedisBackend, name: str) -> None:
        self._connected = backend.connected
        self._key = f"cyp:{{{name}}}:feedback"

    def append(self, body: bytes, size: int, limit: int) -> bool:
        with self._connected() as client:
            return bool(client.eval(_APPEND, 1, self._key, body, size, limit))

    def read(self, after: StreamPosition, count: int) -> list[StreamEntry]:
        with self._connected() as client:
            entries = client.xrange(self._key, _id_after(after), count=count)
        return [StreamEntry(_position(id_), int(fields[b"size"]), fields[b"body"]) for id_, fields in entries]

    def trim(self, last: StreamPosition) -> None:
        with self._connected() as client:
            client.xtrim(self._key, minid=_id_after(last), approximate=False)


def _id_after(position: StreamPosition) -> str:
    millisecond, place = position
    return f"{millisecond}-{place + 1}"


def _position(entry_id: bytes) -> StreamPosition:
    millisecond, place = entry_id.split(b"-")
    return int(millisecond), int(place)
