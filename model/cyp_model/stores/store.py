"""Publishing, loading and rolling out models, the same over every backend."""

import hashlib
import mmap
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from cyp_model.errors import ModelError
from cyp_model.format.model import VERSION_LENGTH, Model
from cyp_model.stores.backend import Backend, MissingModelError, StoreError, chunks_of, decode_state
from cyp_model.stores.learned import Learned
from cyp_model.stores.state import KEEP_VERSIONS, Entry, State, uploaded_version
from cyp_model.stores.stream import Stream
from cyp_model.times import WEEK

UPLOAD_GRACE_SECONDS = 600
PIN_SECONDS = WEEK

Check = Callable[[Model], object]  # Raises ModelError if the model must not be served.


class Published(NamedTuple):
    version: str
    active: bool  # Otherwise it is the candidate.
    reason: str  # Why it is only the candidate; empty if it is active.


class Store:
    """The model called `name`: its versions, its feedback and its deltas. `open_store` makes one."""

    def __init__(self, backend: Backend, name: str, stream: Stream, learned: Learned) -> None:
        self.backend = backend
        self.stream = stream
        self.learned = learned
        self.name = name
        self.location = backend.location

    def state(self) -> State:
        """The versions and their roles, as they are now."""
        return decode_state(self.backend, self.backend.read_state(), State)

    def load(self, version: str | None = None) -> Model:
        """That version, or else the active one."""
        return self.fetch(self.entry(self.state(), version))

    def load_active(self) -> Model | None:
        """None if no version is active. Raises ModelError if it is damaged, evicted or deleted."""
        state = self.state()
        return self.fetch(self.entry(state)) if state.active else None

    def entry(self, state: State, version: str | None = None) -> Entry:
        """The entry of that version, or else of the active one. Raises StoreError if there is none."""
        version = version or state.active
        if version is None:
            remedy = f"run `cyp models activate {state.candidate}`" if state.candidate else "run `cyp train`"
            raise StoreError(f"no model named {self.name!r} is active in {self.location}; {remedy}")
        if version not in state.versions:
            raise self._unknown(version)
        return state.versions[version]

    def check_whole(self, entry: Entry) -> None:
        """Raises MissingModelError if any part of the version is gone. Transfers none of it."""
        if not self.backend.has(entry.upload, entry.size):
            raise MissingModelError(
                f"part of {entry.version} in {self.location} is evicted or deleted; train or activate another"
            )

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        """The model's file, at most `entry.size` bytes. Trust none of it until the iteration has ended.

        Raises MissingModelError if a part is gone, and ModelError if the content is not that version's.
        """
        self.check_whole(entry)  # First, so that waiting for a model to be mended costs no transfers.
        digest = hashlib.sha256()
        size = 0
        for chunk in self.backend.read(entry.upload, entry.size):
            size += len(chunk)
            if size > entry.size:
                break
            digest.update(chunk)
            yield chunk
        if size != entry.size or digest.hexdigest()[:VERSION_LENGTH] != entry.version:
            self.check_whole(entry)  # A part may have gone during the transfer.
            raise ModelError(
                f"{entry.version} in {self.location} is corrupt or truncated; train or activate another"
            )

    def fetch(self, entry: Entry) -> Model:
        """The version, verified as by `chunks`."""
        # Unlike the heap, a mapping goes back to the system once the model is dropped.
        blob = mmap.mmap(-1, entry.size, flags=mmap.MAP_PRIVATE)
        for chunk in self.chunks(entry):
            blob.write(chunk)
        return Model.from_bytes(memoryview(blob), entry.version)

    def publish(
        self, model: Model, activate: bool = True, keep: int = KEEP_VERSIONS, published: float | None = None
    ) -> Published:
        """Stores the model, as the active version or the candidate, and collects old versions.

        Readers see the whole model or none of it, wherever this process dies. `published` defaults to now.
        """
        version = model.version
        blob = memoryview(model.stored_blob)
        upload = f"{version}-{secrets.token_hex(4)}"
        entry = Entry(version, upload, len(blob), published or time.time())

        def commit(state: State) -> None:
            # The second test allows for a swap that went through although its reply was lost.
            if state.uploading.pop(upload, None) is None and upload not in state.uploads:
                raise StoreError(f"{self.location} dropped the upload before it ended; publish again")
            state.add(entry, activate)

        self.collect(keep)
        begun = self._update(lambda state: state.uploading.update({upload: time.time()}))
        try:
            self._upload(entry, blob)
        finally:
            # Redis may have evicted the state to make room for the chunks.
            with suppress(StoreError):
                self.backend.swap_state(b"", msgspec.json.encode(begun))
        state = self._update(commit)
        with suppress(StoreError):  # The model is published, and the next publish collects again.
            self.collect(keep)
        if state.active == entry.version:
            return Published(entry.version, True, "")
        reason = f"a rollback to {state.active} holds" if activate else "it was not to be activated"
        return Published(entry.version, False, reason)

    def activate(self, version: str, check: Check | None = None) -> None:
        """Also ends the hold of a rollback. Refuses a version that does not load, or fails `check`."""
        self._check_version(version, check)
        self._update(lambda state: state.activate(self.entry(state, version).version))

    def rollback(self, check: Check | None = None) -> str:
        """Returns to the version that was active before, and holds it until the next `activate`."""
        target = self.state().rollback_target
        if target is None:
            raise StoreError(f"{self.name!r} has no earlier version to roll back to; see `cyp models list`")
        self._check_version(target, check)

        def roll_back(state: State) -> None:
            if state.rollback_target != target:
                raise StoreError("the active version changed meanwhile; see `cyp models list` and try again")
            state.roll_back()

        self._update(roll_back)
        return target

    def drop_candidate(self) -> None:
        self._update(lambda state: state.set_candidate(None))

    def pin(self, version: str, seconds: float = PIN_SECONDS) -> None:
        """Spares the version from collection for a while."""
        until = time.time() + seconds
        self._update(lambda state: state.pinned.update({self.entry(state, version).version: until}))

    def collect(self, keep: int = KEEP_VERSIONS, grace: float = UPLOAD_GRACE_SECONDS) -> int:
        """Deletes old versions, and uploads left unfinished for `grace` seconds. Returns how many."""
        # An upload enters the state before its first chunk is written. So one that is listed here, and
        # is missing from the state afterwards, has been given up.
        stored = self.backend.uploads()
        pruned = self._update(lambda state: state.prune(keep, time.time() - grace))
        garbage = stored - pruned.uploads
        self.backend.delete(garbage)
        return len(garbage)

    def delete(self, version: str, force: bool = False) -> None:
        """Deletes every copy of a version. Never the active one; the candidate or a pinned one with `force`.

        The state forgets it first, so no reader sees a part of it, and a second call ends an interrupted one.
        """
        copies = {upload for upload in self.backend.uploads() if uploaded_version(upload) == version}
        if not copies and version not in self.state().versions:
            raise self._unknown(version)

        def forget(state: State) -> None:
            if version == state.active:
                raise StoreError(f"{version} is active; train or activate another version first")
            if version == state.candidate and not force:
                raise StoreError(f"{version} is the candidate; pass --force to end its trial and delete it")
            if state.pinned.get(version, 0) > time.time() and not force:
                raise StoreError(
                    f"a replica has lately been pinned to {version}; move it to another, and pass --force"
                )
            copies.update(upload for upload in state.uploads if uploaded_version(upload) == version)
            state.remove(version)

        self._update(forget)
        self.backend.delete(copies)

    def _unknown(self, version: str) -> StoreError:
        return StoreError(
            f"{self.location} has no version {version!r} of {self.name!r}; see `cyp models list`"
        )

    def _check_version(self, version: str, check: Check | None) -> None:
        model = self.load(version)
        if check:
            check(model)

    def _upload(self, entry: Entry, blob: memoryview) -> None:
        try:
            self.backend.write(entry.upload, chunks_of(blob))
            for _ in self.chunks(entry):  # Redis may have evicted one chunk to fit the next.
                pass
        except BaseException as error:
            with suppress(StoreError):
                self.backend.delete({entry.upload})
            if isinstance(error, MissingModelError):
                raise StoreError(
                    f"part of the upload to {self.location} was evicted or deleted before it ended; "
                    "make room there and publish again"
                ) from None
            raise

    def _update(self, change: Callable[[State], object]) -> State:
        """Applies `change` to the state, and starts again if another writer came in between."""
        while True:
            old = self.backend.read_state()
            state = decode_state(self.backend, old, State)
            change(state)
            if state == decode_state(self.backend, old, State):
                return state
            if self.backend.swap_state(old, msgspec.json.encode(state)):
                return state
