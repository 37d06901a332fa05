"""The stream of feedback, and the learner's part of a store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cyp_model.stores import StoreError, open_store
from cyp_model.stores.learned import Delta
from cyp_model.stores.stream import BEGINNING
from tests.processes.redis_server import RedisServer, redis_cluster


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    if request.param == "folder":
        yield open_store(tmp_path)
    else:
        with RedisServer() as server:
            yield open_store(server.url)


def bodies(stream, after=BEGINNING, count=1000):
    return [entry.body for entry in stream.read(after, count)]


def test_a_full_stream_takes_more_once_it_is_trimmed(store):
    stream = store.stream
    size = 10**14  # Lua would write this with an exponent.
    assert [stream.append(b"%d" % n, size, 3 * size) for n in range(4)] == [True, True, True, False]
    first, second, third = stream.read(BEGINNING, 10)
    assert bodies(stream, first.position, count=1) == [b"1"]

    stream.trim(second.position)
    assert [stream.append(b"more", size, 3 * size) for _ in range(3)] == [True, True, False]
    assert bodies(stream) == [b"2", b"more", b"more"]

    stream.trim(stream.read(third.position, 10)[-1].position)
    assert stream.append(b"last", 3 * size, 3 * size)
    assert bodies(stream, third.position) == [b"last"]


def test_writers_at_once_keep_to_the_limit(store):
    with ThreadPoolExecutor(4) as threads:
        taken = list(threads.map(lambda n: store.stream.append(b"%d" % n, 1, 25), range(40)))
    assert sorted(map(int, bodies(store.stream))) == np.flatnonzero(taken).tolist()
    assert sum(taken) == 25


def test_a_delta_is_verified_and_is_no_garbage_to_the_models(store):
    store.learned.backend.swap_state(b"", b"{}")
    stored = store.learned.write(Delta(np.array([3, 2**63], np.uint64), np.float32([0.5, -1])), number=7)
    store.collect(keep=1, grace=0)
    assert [part.tolist() for part in store.learned.read(stored)] == [[3, 2**63], [0.5, -1]]
    store.learned.backend.write(stored.upload, [memoryview(bytes(stored.size))])
    with pytest.raises(StoreError, match="damaged"):
        store.learned.read(stored)


def test_a_full_redis_refuses_feedback_and_can_still_be_trimmed():
    with RedisServer() as server:
        stream = open_store(server.url).stream
        stream.append(b"first", 1, 9)
        server.client.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="maxmemory"):
            stream.append(b"second", 1, 9)
        stream.trim(stream.read(BEGINNING, 1)[0].position)
        assert bodies(stream) == []


def test_a_cluster_has_a_stream_too():
    with redis_cluster(shards=1) as (url, _):
        stream = open_store(url).stream
        assert stream.append(b"first", 1, 9)
        stream.trim(stream.read(BEGINNING, 1)[0].position)
        assert bodies(stream) == []
