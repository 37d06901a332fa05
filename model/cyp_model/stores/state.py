"""The rules of a rollout: which version is active, which is the candidate, and which are kept."""

import time

from msgspec import Struct

KEEP_VERSIONS = 5


class Entry(Struct, frozen=True):
    """One stored version."""

    version: str
    upload: str  # New at every publish, so that collecting an old copy never touches a fresh one.
    size: int  # In bytes.
    published: float  # Unix time.


class State(Struct):
    """The document that names the versions and their roles. Its fields are a stored format."""

    active: str | None = None
    candidate: str | None = None
    # Each rises whenever its pointer is set, so that a reader can tell when a failover has moved it back.
    active_stamp: int = 0
    candidate_stamp: int = 0
    held: bool = False  # After a rollback, until a person activates a version.
    history: list[str] = []  # Versions that were active before, the latest last.
    versions: dict[str, Entry] = {}  # The latest last.
    uploading: dict[str, float] = {}  # When each unfinished upload began.
    pinned: dict[str, float] = {}  # Until when a version is kept for the replicas that are pinned to it.

    @property
    def rollback_target(self) -> str | None:
        return self.history[-1] if self.history else None

    @property
    def uploads(self) -> set[str]:
        return {entry.upload for entry in self.versions.values()} | set(self.uploading)

    def add(self, entry: Entry, activate: bool) -> None:
        """Makes a version the active one, or the candidate if it is not to be activated or a hold is on."""
        self.versions.pop(entry.version, None)
        self.versions[entry.version] = entry
        if activate and not self.held:
            self.activate(entry.version)
        elif entry.version != self.active:
            self.set_candidate(entry.version)

    def set_candidate(self, version: str | None) -> None:
        self.candidate = version
        self.candidate_stamp = _next_stamp(self.candidate_stamp)

    def activate(self, version: str) -> None:
        if self.active is not None:
            self.history.append(self.active)
        self._point_at(version)
        self.held = False

    def roll_back(self) -> None:
        self._point_at(self.history[-1])
        self.held = True

    def prune(self, keep: int, uploads_since: float) -> None:
        """Forgets all but the `keep` latest versions and those in use, and older unfinished uploads."""
        self.pinned = {version: until for version, until in self.pinned.items() if until > time.time()}
        kept = {*list(self.versions)[-keep:], *self.pinned, self.active, self.candidate, self.rollback_target}
        self.versions = {version: entry for version, entry in self.versions.items() if version in kept}
        self.history = [version for version in self.history if version in kept]
        self.uploading = {upload: began for upload, began in self.uploading.items() if began > uploads_since}

    def remove(self, version: str) -> None:
        """Forgets a version that is not active, and any upload of it that is under way."""
        self.versions.pop(version, None)
        self.pinned.pop(version, None)
        self.history = [earlier for earlier in self.history if earlier != version]
        self.uploading = {
            upload: began for upload, began in self.uploading.items() if uploaded_version(upload) != version
        }
        if self.candidate == version:
            self.set_candidate(None)

    def _point_at(self, version: str) -> None:
        self.active = version
        self.active_stamp = _next_stamp(self.active_stamp)
        self.history = [earlier for earlier in self.history if earlier != version]
        self.set_candidate(None if self.candidate == version else self.candidate)


def uploaded_version(upload: str) -> str:
    return upload.partition("-")[0]


def _next_stamp(stamp: int) -> int:
    # The clock keeps stamps rising even if the store has lost its state.
    return max(stamp + 1, time.time_ns() // 1000)
