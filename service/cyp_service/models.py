"""The models in service. The supervisor and every worker hold the same ones, over the same memory."""

import gc
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cyp_model import Ranker
from cyp_model.features.families import Family
from cyp_model.scoring.overlay import Overlay
from cyp_model.stores.learned import LearnerReport
from cyp_service.errors import not_ready

_ONE_FAULT = 1 << 16  # bytes that Linux maps around each page fault
_ONE_RELEASE = 1 << 20  # bytes


@dataclass
class RoleStatus:
    """The version that is served as `active` or as `candidate`."""

    name: str
    version: str | None = None
    published: float = 0
    in_sync: bool = False
    problem: str | None = None  # Why this is not the version that the store names.


@dataclass
class Lineup:
    """What the supervisor has decided to serve, and what it knows of the store."""

    active: RoleStatus = field(default_factory=lambda: RoleStatus("active"))
    candidate: RoleStatus = field(default_factory=lambda: RoleStatus("candidate"))
    store_up: bool = False
    store_problem: str | None = None
    delta: int | None = None  # The latest in the overlay that is served with the active version.
    learner: LearnerReport | None = None

    @property
    def roles(self) -> tuple[RoleStatus, RoleStatus]:
        return self.active, self.candidate


class ServedModels:
    """A request reads `active` or `candidate` once, so it never mixes two models or two deltas."""

    def __init__(self) -> None:
        self._warming = mmap.mmap(-1, 1)  # Shared with the workers, which get no message during a load.
        self.lineup = Lineup()
        self.active: Ranker | None = None
        self.candidate: Ranker | None = None
        self.warm: dict[str | None, Ranker] = {}  # By version: those two, and any that is about to be served.
        self.overlaid: Ranker | None = None  # The active version, with the latest overlay.

    @property
    def is_warming(self) -> bool:
        """Whether the supervisor is loading a model."""
        return bool(self._warming[0])

    @is_warming.setter
    def is_warming(self, value: bool) -> None:
        self._warming[0] = value

    def keep_warm(self, version: str, ranker: Ranker) -> None:
        self.warm[version] = ranker
        if self.active is None:
            gc.collect()
            gc.freeze()  # Otherwise each full collection walks all that Numba has just built.

    def switch(self, lineup: Lineup) -> None:
        """Serves the lineup's versions, which must be warm, and lets go of the others."""
        versions = {role.version for role in lineup.roles}
        if lineup.delta is None:
            self.overlaid = None
        self.active = self.overlaid or self.warm.get(lineup.active.version)
        self.candidate = self.warm.get(lineup.candidate.version)
        self.lineup = lineup
        self.warm = {version: ranker for version, ranker in self.warm.items() if version in versions}

    def lay_over(self, version: str, delta: int, families: Sequence[Family], descriptor: int) -> None:
        """Readies an overlay for the next switch. The descriptor is that of a file with its index."""
        index = np.frombuffer(map_model(descriptor), np.uint32).reshape(-1, 2)
        self.overlaid = self.warm[version].with_overlay(Overlay(delta, families, index))

    def require_active(self) -> Ranker:
        ranker = self.active
        if ranker is None:
            raise not_ready(self.is_warming)
        return ranker


class _Mapping(mmap.mmap):
    def __del__(self) -> None:
        """Lets go of its pages in steps. To unmap them at once would hold requests up."""
        if self.closed:  # The system refused to map it.
            return
        for start in range(0, len(self), _ONE_RELEASE):
            self.madvise(mmap.MADV_DONTNEED, start, _ONE_RELEASE)


def map_model(descriptor: int) -> mmap.mmap:
    """The whole of a file that the supervisor filled, read-only. It outlives the descriptor."""
    mapping = _Mapping(descriptor, 0, access=mmap.ACCESS_READ)
    for start in range(0, len(mapping), _ONE_FAULT):
        mapping.seek(start)
        mapping.read_byte()  # Or the first requests would wait for hundreds of page faults.
    return mapping
