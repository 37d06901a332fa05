"""The little that a store needs of Redis or a folder."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

import msgspec

from cyp_model.errors import CypError, ModelError

# Small, so that one chunk does not hold Redis up for long.
# Just under a power of two, or with its header Redis would round it up by a quarter. Part of the format.
CHUNK_BYTES = 256 * 1024 - 64

Document = TypeVar("Document")


def chunks_of(blob: memoryview) -> Iterator[memoryview]:
    return (blob[start : start + CHUNK_BYTES] for start in range(0, len(blob), CHUNK_BYTES))


class StoreError(CypError):
    """The store cannot do what was asked. It may pass by itself, so it is worth trying again."""


class MissingModelError(StoreError, ModelError):
    """A version that is listed, but evicted or deleted. A trainer goes on without it; a service waits."""


class Backend(Protocol):
    """One small document that is swapped atomically, and uploads that are each written once."""

    location: str  # These two are safe to print.
    state_location: str

    def read_state(self) -> bytes:
        """Empty if there is none."""

    def swap_state(self, old: bytes, new: bytes) -> bool:
        """False, with nothing changed, if the state is no longer `old`."""

    def write(self, upload: str, chunks: Iterable[memoryview]) -> None: ...

    def has(self, upload: str, size: int) -> bool:
        """Whether no chunk is missing."""

    def read(self, upload: str, size: int) -> Iterator[bytes]:
        """The chunks in order, up to the first that is missing."""

    def uploads(self) -> set[str]:
        """Every upload of which any part is stored."""

    def delete(self, uploads: set[str]) -> None: ...


def decode_state(backend: Backend, document: bytes, kind: type[Document]) -> Document:
    """`document` is what `read_state` gave. Raises StoreError if it is corrupt."""
    try:
        return msgspec.json.decode(document, type=kind) if document else kind()
    except ValueError as error:
        raise StoreError(
            f"{backend.state_location} is corrupt ({error}); delete it, and start afresh"
        ) from None
