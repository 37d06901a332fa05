"""The stream of feedback: the service appends to it, and the learner reads and trims it."""

from typing import NamedTuple, Protocol

DEFAULT_STREAM_BYTES = 512 << 20

StreamPosition = tuple[int, int]  # The epoch millisecond of an entry's arrival, and its place within that.
BEGINNING: StreamPosition = (0, 0)


class StreamEntry(NamedTuple):
    position: StreamPosition
    size: int  # What it counts for against the stream's limit, in bytes.
    body: bytes

    @property
    def arrived(self) -> float:
        return self.position[0] / 1000


class Stream(Protocol):
    """Positions only rise. Each entry notes the sizes of those before it, so no counter can go wrong."""

    def append(self, body: bytes, size: int, limit: int) -> bool:
        """Returns once the entry is stored. False if the entries' sizes would then be over `limit`."""

    def read(self, after: StreamPosition, count: int) -> list[StreamEntry]:
        """The next `count` entries, or fewer at the end."""

    def trim(self, last: StreamPosition) -> None:
        """Deletes the entries up to and including `last`."""
