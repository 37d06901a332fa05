"""One set of tests for every kind of store."""

import multiprocessing
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from cyp_model.errors import ModelError
from cyp_model.stores import StoreError, open_store
from cyp_model.stores.backend import CHUNK_BYTES
from tests.model.stores.made_up import made_up_model
from tests.processes.redis_server import RedisServer, redis_cluster, redis_sentinel, tls_config

A, B, C = (made_up_model(seed) for seed in range(3))
# The least that docs/operations.md tells an operator to grant.
ACL = "~cyp:* +get +exists +set +del +unlink +scan +eval"


@pytest.fixture(scope="module", params=["folder", "redis", "sentinel", "cluster", "tls and acl"])
def location(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    if request.param == "folder":
        yield folder
    elif request.param == "redis":
        with RedisServer() as server:
            yield f"{server.url}/3"
    elif request.param == "tls and acl":
        users = ["user default off", f"user cyp on >p@ss/word {ACL}"]
        with RedisServer(*tls_config(folder), *users) as server:
            yield f"rediss://cyp:p%40ss%2Fword@127.0.0.1:{server.port}?ssl_ca_certs={folder}/ca.pem"
    else:
        with {"sentinel": redis_sentinel, "cluster": redis_cluster}[request.param]() as (url, *_):
            yield f"{url}/0"


@pytest.fixture
def store(location):
    return open_store(location, uuid.uuid4().hex)


def test_a_published_model_comes_back_whole(store):
    assert store.publish(A) == (A.version, True, "")
    loaded = store.load()
    assert (loaded.version, loaded.manifest["seed"]) == (A.version, 0)
    np.testing.assert_array_equal(loaded.arrays["weights"], A.arrays["weights"])


def test_an_empty_store_says_what_to_do(store):
    assert store.load_active() is None
    with pytest.raises(StoreError, match="cyp train"):
        store.load()
    with pytest.raises(StoreError, match="cyp models list"):
        store.activate("../nothing")
    with pytest.raises(StoreError, match="no earlier version"):
        store.rollback()


def test_names_keep_models_apart(location):
    stores = [open_store(location, name) for name in ("ads", "ads.eu", "b", "c")]
    for seed, store in enumerate(stores):
        store.publish(made_up_model(seed))
    assert [store.load().manifest["seed"] for store in stores] == [0, 1, 2, 3]


def test_the_same_content_is_one_version(store):
    for model in (A, B, made_up_model(1)):
        store.publish(model)
    assert list(store.state().versions) == [A.version, B.version]
    assert len(store.backend.uploads()) == 2
    assert store.rollback() == A.version


def test_a_candidate_waits_until_it_is_activated_or_dropped(store):
    store.publish(A)
    assert not store.publish(B, activate=False).active
    assert (store.state().active, store.state().candidate) == (A.version, B.version)
    store.activate(B.version)
    assert (store.state().active, store.state().candidate) == (B.version, None)
    store.publish(C, activate=False)
    store.drop_candidate()
    assert (store.state().active, store.state().candidate) == (B.version, None)


def test_a_rollback_holds_until_a_person_activates(store):
    store.publish(A)
    store.publish(B)
    store.rollback()
    store.publish(A)
    assert store.publish(C) == (C.version, False, f"a rollback to {A.version} holds")
    assert store.load().version == A.version
    store.activate(C.version)
    assert store.publish(B).active


def test_a_second_rollback_goes_further_back(store):
    for model in (A, B, C):
        store.publish(model)
    assert [store.rollback(), store.rollback()] == [B.version, A.version]


def test_a_version_that_does_not_load_is_not_activated_until_it_is_published_again(store):
    store.publish(A)
    store.publish(B)
    store.backend.write(store.state().versions[A.version].upload, [C.blob[:CHUNK_BYTES]] * 3)
    for attempt in (lambda: store.activate(A.version), store.rollback):
        with pytest.raises(ModelError, match="corrupt"):
            attempt()
    store.backend.delete({store.state().versions[A.version].upload})
    with pytest.raises(StoreError, match="evicted or deleted"):
        store.activate(A.version)
    assert store.load().version == B.version
    store.publish(A)
    assert store.load().version == A.version


@pytest.mark.parametrize("while_reading", [False, True])
def test_a_model_that_is_gone_is_a_fault_of_the_model_that_may_pass(store, while_reading):
    store.publish(A)
    read = store.backend.read

    def delete_and_read(upload, size):
        store.backend.delete({upload})
        return read(upload, size)

    if while_reading:
        store.backend.read = delete_and_read
    else:
        store.backend.delete(store.state().uploads)
    with pytest.raises(ModelError, match="evicted or deleted") as caught:
        store.load_active()
    assert isinstance(caught.value, StoreError)
    store.backend.read = read
    assert store.publish(B).active
    assert store.load().version == B.version


def test_collection_spares_the_active_version_the_candidate_and_the_rollback_target(store):
    store.publish(A)
    store.publish(B)
    later = [store.publish(made_up_model(seed), activate=False).version for seed in range(10, 18)]
    assert list(store.state().versions) == [A.version, B.version, *later[-5:]]
    store.publish(B)
    assert store.collect(keep=1) == 3
    assert {store.load(version).version for version in store.state().versions} == {
        A.version,
        B.version,
        later[-1],
    }
    assert len(store.backend.uploads()) == 3


def test_collection_spares_a_pinned_version_until_the_pin_runs_out(store):
    for model in (A, B, C):
        store.publish(model)
    store.pin(A.version)
    assert store.collect(keep=1) == 0
    store.pin(A.version, seconds=0)
    assert store.collect(keep=1) == 1
    assert store.state().pinned == {}


def test_publishers_at_once_lose_nothing(location, store):
    models = [made_up_model(seed) for seed in (0, 0, 1, 2, 3, 4)]
    with ThreadPoolExecutor(len(models)) as pool:
        list(pool.map(lambda model: open_store(location, store.name).publish(model), models))
    state = store.state()
    assert sorted([state.active, *state.history]) == sorted({model.version for model in models})
    assert all(store.load(model.version).manifest["seed"] == model.manifest["seed"] for model in models)
    assert store.backend.uploads() == state.uploads


def test_an_upload_that_was_collected_meanwhile_is_not_published(location, store):
    store.publish(A)
    write = store.backend.write

    def slow_write(*arguments):
        open_store(location, store.name).collect(grace=0)
        write(*arguments)

    store.backend.write = slow_write
    with pytest.raises(StoreError, match="publish again"):
        store.publish(B)
    assert store.load().version == A.version


class Fatal:
    """A real backend, whose process is killed at its nth call. If that is a write, one chunk lands."""

    def __init__(self, backend, step):
        self.backend = backend
        self.steps_left = step

    def __getattr__(self, method):
        self.steps_left -= 1
        return getattr(self.backend, method) if self.steps_left else lambda *given: self.die(method, *given)

    def die(self, method, *arguments):
        if method == "write":
            upload, chunks = arguments
            self.backend.write(upload, [next(chunks)])
        os.kill(os.getpid(), signal.SIGKILL)


def publish_until_killed(location, name, step):
    store = open_store(location, name)
    store.backend = Fatal(store.backend, step)
    store.publish(B)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_publisher_killed_at_any_step_leaves_a_whole_model_and_no_lasting_garbage(location, store):
    seen = set()
    collected = 0
    for step in count(1):
        store.publish(A)
        arguments = (location, store.name, step)
        publisher = multiprocessing.get_context("fork").Process(target=publish_until_killed, args=arguments)
        publisher.start()
        publisher.join()
        if publisher.exitcode == 0:
            break
        assert publisher.exitcode == -signal.SIGKILL
        seen.add(store.load().version)
        collected += store.collect(grace=0)
        assert store.backend.uploads() == {entry.upload for entry in store.state().versions.values()}
    assert seen == {A.version, B.version}
    assert collected


def test_a_deleted_version_leaves_nothing_and_a_rollback_passes_over_it(store):
    for model in (A, B, C):
        store.publish(model)
    store.delete(B.version)
    assert {upload[:12] for upload in store.backend.uploads()} == {A.version, C.version}
    assert store.rollback() == A.version
    store.delete(C.version)
    assert store.state().held
    for unknown in (B.version, A.version[:4], ""):
        with pytest.raises(StoreError, match="no version"):
            store.delete(unknown)


def test_a_version_in_use_is_deleted_only_by_force_and_the_active_one_never(store):
    store.publish(A)
    store.publish(B)
    store.publish(C, activate=False)
    store.pin(A.version)
    before = store.state()
    for model, force, cause in ((A, False, "pinned"), (B, True, "active"), (C, False, "candidate")):
        with pytest.raises(StoreError, match=cause):
            store.delete(model.version, force)
        assert store.load(model.version).version == model.version
    assert store.state() == before

    store.delete(A.version, force=True)
    store.delete(C.version, force=True)
    after = store.state()
    assert (list(after.versions), after.candidate, after.pinned, after.history) == ([B.version], None, {}, [])
    assert after.candidate_stamp > before.candidate_stamp
    assert after.active_stamp == before.active_stamp


def test_deleting_again_removes_what_an_interrupted_deletion_left(store):
    store.publish(A)
    store.backend.write(f"{B.version}-0000abcd", [memoryview(b"an advertiser's text")])
    store.delete(B.version)
    assert store.backend.uploads() == store.state().uploads
