"""What `cyp learn` keeps in a store: one document that it swaps atomically, and the deltas that it names."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from cyp_model.format.model import version_of
from cyp_model.stores.backend import Backend, StoreError, chunks_of, decode_state
from cyp_model.stores.stream import BEGINNING, StreamPosition

FALLBACKS = ("no_clicks", "too_many_clicks", "worse_than_base")
_WEIGHT = np.dtype([("key", "<u8"), ("value", "<f4")])


class Delta(NamedTuple):
    """New values for some weights of an overlay."""

    keys: np.ndarray  # uint64 (weights,), sorted and distinct
    values: np.ndarray  # float32 (weights,)


class StoredDelta(Struct, frozen=True, array_like=True):
    upload: str  # The hash of its bytes, and a dash before its number.
    size: int


class ArmTotals(Struct):
    impressions: int = 0
    clicks: int = 0
    predicted_clicks: float = 0
    compared_clicks: int = 0  # On the impressions that came with a prediction.


class FeedbackTotals(Struct):
    """Of all the feedback that was ever joined."""

    arms: dict[str, ArmTotals] = {}
    late_clicks: int = 0
    conversions: int = 0


class Checkpoint(Struct):
    """The archive has every event up to `position` in the stream whose impression is up to `cutoff`."""

    position: StreamPosition = BEGINNING
    cutoff: float = 0
    totals: FeedbackTotals = field(default_factory=FeedbackTotals)


class PublishedOverlay(Struct):
    """The overlay of one activation of a version. It is its deltas, applied in order to nothing."""

    version: str
    stamp: int  # The `active_stamp` of that activation.
    families: list[dict[str, Any]]
    deltas: list[StoredDelta]


class LearnerReport(Struct):
    """For the service's metrics."""

    read_until: float  # The learner has seen all that arrived before this time.
    totals: FeedbackTotals
    unmatched_clicks: int
    window_seconds: float  # How far back a repeat or a late click is matched.
    stream_share: float  # Of the stream's limit, that those entries take.
    weights: int = 0
    fallback: str | None = None  # One of FALLBACKS: why the guard withholds the overlay.
    log_losses: dict[str, float] = {}


class LearnerState(Struct):
    """Its fields are a stored format."""

    holder: str | None = None  # The learner that has the lease.
    renewed: float = 0
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    delta: int = 0  # The number of the latest.
    overlay: PublishedOverlay | None = None
    report: LearnerReport | None = None


class Learned:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def state(self) -> LearnerState:
        return self.decode(self.backend.read_state())

    def decode(self, document: bytes) -> LearnerState:
        return decode_state(self.backend, document, LearnerState)

    def write(self, delta: Delta, number: int) -> StoredDelta:
        """Nobody reads the delta until the state names it."""
        blob = np.rec.fromarrays(list(delta), _WEIGHT).tobytes()
        stored = StoredDelta(f"{version_of(blob)}-{number % 2**32:08x}", len(blob))
        self.backend.write(stored.upload, chunks_of(memoryview(blob)))
        return stored

    def read(self, stored: StoredDelta) -> Delta:
        """Raises StoreError if it is gone or damaged."""
        blob = b"".join(self.backend.read(stored.upload, stored.size))
        if not stored.upload.startswith(version_of(blob)):
            raise StoreError(f"a delta in {self.backend.location} is gone or damaged; run `cyp learn`")
        weights = np.frombuffer(blob, _WEIGHT)
        return Delta(weights["key"].copy(), weights["value"].copy())
