"""A Redis that is full, evicts, denies a command or has lost a shard."""

import signal

import pytest
from redis.crc import key_slot

from cyp_model.stores import StoreError, open_store
from tests.model.stores.made_up import made_up_model
from tests.processes.command import run_cyp
from tests.processes.redis_server import CLUSTER_SLOTS, RedisServer, redis_cluster

A = made_up_model(0)
B = made_up_model(1)
C = made_up_model(2)
ON_THE_LAST_SHARD = "a"


@pytest.fixture
def server():
    with RedisServer() as server:
        server.store = open_store(server.url)
        server.store.publish(A)
        server.store.publish(B)
        yield server


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("denied", ["set", "del", "eval"])
def test_a_denied_command_never_loses_the_state(server, denied, full):
    before = server.store.state()
    server.client.config_set("maxmemory", int(full))
    server.client.execute_command("ACL", "SETUSER", "default", f"-{denied}")
    if denied == "del" and not full:
        assert server.store.rollback() == A.version
        return
    for change in (
        server.store.rollback,
        lambda: server.store.pin(A.version),
        lambda: server.store.publish(C),
    ):
        with pytest.raises(StoreError):
            change()
        assert server.store.state() == before


def test_a_full_redis_can_roll_back_activate_and_collect(server):
    server.store.publish(C)
    server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        server.store.publish(made_up_model(3))
    assert server.store.rollback() == B.version
    server.store.activate(C.version)
    assert server.store.collect(keep=1) == 1
    assert server.store.load().version == C.version


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
def test_a_publish_that_evicts_everything_fails_and_keeps_the_state(server, policy):
    server.store.rollback()
    server.client.config_set("maxmemory", "4mb", "maxmemory-policy", policy)
    with pytest.raises(StoreError, match=r"evicted.*make room"):
        server.store.publish(made_up_model(3, floats=10_000_000))
    state = server.store.state()
    assert (state.active, state.held) == (A.version, True)
    assert server.store.backend.uploads() <= {entry.upload for entry in state.versions.values()}
    server.client.config_set("maxmemory", 0)
    assert server.store.publish(A).active


def test_training_publishes_over_an_evicted_model_with_or_without_force(server, tmp_path):
    log = tmp_path / "log.csv"
    rows = [f"query {n % 5},ad{n % 7},200,{5 + n % 7}" for n in range(35)]
    log.write_text("\n".join(["query,ads,impressions,clicks", *rows]))
    for options in ([], ["--force"]):
        state = server.store.state()
        server.client.delete(f"cyp:{{default}}:chunk:{state.versions[state.active].upload}:0")
        run_cyp("train", log, "--store", server.url, *options)
        assert server.store.load().version not in (A.version, B.version)


def test_only_the_shard_that_holds_a_model_need_be_up():
    assert key_slot(ON_THE_LAST_SHARD.encode()) >= CLUSTER_SLOTS * 2 // 3
    with redis_cluster("cluster-require-full-coverage no", shards=3) as (_, nodes):
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        url = f"redis+cluster://{hosts}?socket_timeout=0.5"
        connected = open_store(url, ON_THE_LAST_SHARD)
        connected.publish(A)
        nodes[0].kill()
        nodes[1].process.send_signal(signal.SIGSTOP)
        assert connected.publish(B).active
        fresh = open_store(url, ON_THE_LAST_SHARD)
        assert fresh.publish(C).active
        assert fresh.collect(keep=1) == 1
        assert fresh.rollback() == B.version

        nodes[2].kill()
        with pytest.raises(StoreError, match="Redis at"):
            fresh.publish(A)


def test_a_publish_follows_its_slot_to_another_shard_when_the_old_one_is_gone():
    with redis_cluster("cluster-require-full-coverage no") as (url, (new, old)):
        store = open_store(url, ON_THE_LAST_SHARD)
        assert store.load_active() is None
        old.kill()
        new_id = new.client.execute_command("CLUSTER", "MYID")
        new.client.execute_command("CLUSTER", "SETSLOT", key_slot(ON_THE_LAST_SHARD.encode()), "NODE", new_id)
        assert store.publish(A).active
