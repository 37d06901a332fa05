"""No failed request and no wrong model, whatever happens to Redis."""

import signal
import time

import pytest

from cyp_model.stores import StoreError, open_store
from tests.processes.basics import wait_for
from tests.processes.redis_server import RedisServer, redis_cluster, redis_sentinel
from tests.processes.service import Service
from tests.service.traffic import REQUEST, Traffic
from tests.service.trained import edition


def test_redis_hangs_is_killed_and_restarts_empty(redis, old, new):
    with Service(f"{redis.url}?socket_timeout=0.3") as service, Traffic(service, [old, new]) as traffic:
        redis.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: service.metric("cyp_store_up") == 0)
        assert traffic.flow() == {old.version}
        redis.process.send_signal(signal.SIGCONT)
        wait_for(lambda: service.metric("cyp_store_up") == 1)

        redis.kill()
        wait_for(lambda: service.metric("cyp_store_up") == 0)
        assert service.http.get("/readyz").status_code == 200
        assert "Redis at" in service.http.get("/v1/model").json()["problems"][0]

        redis.start()
        wait_for(lambda: service.metric("cyp_model_in_sync", role="active") == 0)
        assert traffic.flow() == {old.version}

        redis.store.publish(new)
        service.wait_until_serving(new.version)
        assert traffic.flow() == {new.version}
        assert service.http.get("/v1/model").json()["problems"] == []
        assert len(service.logged("store unavailable")) == len(service.logged("store available again")) >= 2


def test_redis_is_full_and_evicts_a_chunk(redis, old, new):
    with Service(redis.url, poll_seconds=0.05) as service, Traffic(service, [old, new]) as traffic:
        redis.store.publish(new)
        service.wait_until_serving(new.version)
        keys = set(redis.client.keys())
        redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + (3 << 20))
        with pytest.raises(StoreError, match="maxmemory"):
            redis.store.publish(edition(old, 1, megabytes=8))
        assert set(redis.client.keys()) == keys

        redis.client.config_set("maxmemory", 1)
        redis.store.rollback()
        service.wait_until_serving(old.version)
        redis.client.config_set("maxmemory", 0)

        # The chunk goes between the check that activation makes and the service's fetch.
        (chunk,) = redis.client.keys(f"*{new.version}*:0")
        redis.store.activate(new.version, lambda _: redis.client.delete(chunk))
        wait_for(lambda: service.logged("model out of sync"))
        assert traffic.flow(100) == {old.version}
        assert service.metric("cyp_reload_failures_total") == 1
        assert ["evicted" in line["reason"] for line in service.logged("model out of sync")] == [True]

        redis.store.publish(new)
        service.wait_until_serving(new.version)

        redis.client.delete(*redis.client.keys(f"*{new.version}*:0"))
        wait_for(lambda: len(service.logged("model out of sync")) == 2)
        assert traffic.flow() == {new.version}
        assert service.metric("cyp_model_in_sync", role="active") == 0
        redis.store.publish(new)
        wait_for(lambda: service.metric("cyp_model_in_sync", role="active") == 1)


def test_a_replica_starts_from_its_cache_while_redis_is_down(redis, old, new, tmp_path):
    with Service(redis.url, cache_dir=tmp_path):
        wait_for(lambda: open_store(tmp_path).state().active)
    redis.kill()
    with Service(redis.url, cache_dir=tmp_path) as service, Traffic(service, [old, new]) as traffic:
        assert traffic.flow() == {old.version}
        redis.start()
        redis.store.publish(new)
        service.wait_until_serving(new.version)
        wait_for(lambda: open_store(tmp_path).state().active == new.version)
        wait_for(lambda: [path.name[:12] for path in tmp_path.glob("*/*.safetensors")] == [new.version])


def test_a_sentinel_failover_that_loses_a_publish_is_not_followed_backwards(old, new):
    with redis_sentinel() as (url, primary, replica):
        store = open_store(url)
        store.publish(old)
        wait_for(lambda: open_store(replica.url).state() == store.state())
        with Service(url, poll_seconds=0.05) as service, Traffic(service, [old, new]) as traffic:
            primary.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
            primary.client.client_kill_filter(_type="replica")
            store.publish(new)
            service.wait_until_serving(new.version)

            primary.kill()
            wait_for(lambda: service.metric("cyp_model_in_sync", role="active") == 0)
            assert store.state().active == old.version
            store.publish(edition(new, 1), activate=False)
            time.sleep(0.2)
            assert traffic.flow() == {new.version}

            store.activate(old.version)
            service.wait_until_serving(old.version)


def test_a_cluster_serves_a_user_who_may_only_read(old, new):
    with redis_cluster() as (url, nodes):
        for node in nodes:
            rules = "on >secret ~cyp:* +get +exists +cluster|slots +command"
            node.client.execute_command("ACL", "SETUSER", "service", *rules.split())
        open_store(url).publish(old)
        with Service(url.replace("//", "//service:secret@")) as service, Traffic(service, [old, new]):
            open_store(url).publish(new)
            service.wait_until_serving(new.version)


def test_a_service_with_a_wrong_password_is_not_ready_and_tells_nobody_the_password(old):
    with RedisServer("user cyp on >right ~* +@all") as redis:
        open_store(redis.url).publish(old)
        with Service(redis.url.replace("//", "//cyp:hunter2@"), ready=False, admin_token="token") as service:
            forced = service.http.post("/v1/admin/reload", headers={"authorization": "Bearer token"})
            assert (forced.status_code, forced.json()["code"]) == (503, "reload_failed")
            assert "user and password" in forced.text
            assert service.http.get("/healthz").status_code == 200
            unready = [service.http.get("/readyz"), service.http.get("/v1/model")]
            for response in [*unready, service.http.post("/v1/rank", json=REQUEST)]:
                assert (response.status_code, response.json()["code"]) == (503, "not_ready")

            redis.client.execute_command("ACL", "SETUSER", "cyp", ">hunter2")
            service.wait_until_serving(old.version)
            assert "hunter2" not in forced.text + service.log_text + service.http.get("/v1/model").text
