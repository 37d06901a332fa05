"""The models in service. The supervisor and every worker hold the same ones, over the same memory."""

import mmap
from dataclasses import dataclass, field

from cyp_model import Ranker
from cyp_service.errors import not_ready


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

    @property
    def roles(self) -> tuple[RoleStatus, RoleStatus]:
        return self.active, self.candidate


class ServedModels:
    """A request reads `active` or `candidate` once, so it never mixes two models."""

    def __init__(self) -> None:
        self.lineup = Lineup()
        self.active: Ranker | None = None
        self.candidate: Ranker | None = None
        self.warm: dict[str | None, Ranker] = {}  # By version: those two, and any that is about to be served.

    def switch(self, lineup: Lineup) -> None:
        """Serves the lineup's versions, which must be warm, and lets go of the others."""
        versions = {role.version for role in lineup.roles}
        self.active = self.warm.get(lineup.active.version)
        self.candidate = self.warm.get(lineup.candidate.version)
        self.lineup = lineup
        self.warm = {version: ranker for version, ranker in self.warm.items() if version in versions}

    def require_active(self) -> Ranker:
        ranker = self.active
        if ranker is None:
            raise not_ready()
        return ranker


def map_model(descriptor: int) -> mmap.mmap:
    """The whole of a file that the supervisor filled, read-only. It outlives the descriptor."""
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
