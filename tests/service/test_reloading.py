"""Reloads, bad models and pinned versions, under load."""

import json
import socket
import time

import numpy as np

from cyp_model.format.model import FORMAT_VERSION, Model
from tests.processes.basics import is_listening, wait_for
from tests.processes.service import Service
from tests.service.traffic import REQUEST, Traffic
from tests.service.trained import edition

ADMIN = {"authorization": "Bearer token"}


def with_last(model, name, value):
    array = model.arrays[name].copy()
    array.flat[-1] = value
    return Model(model.arrays | {name: array}, model.manifest)


def test_each_bad_model_is_rejected_once_and_the_next_good_one_loads(redis, old, new):
    def publish_damaged(model, damage):
        redis.store.publish(model, activate=False)
        (key,) = redis.client.keys(f"*{model.version}*:0")
        redis.store.activate(model.version, lambda _: redis.client.set(key, damage(redis.client.get(key))))

    publish = redis.store.publish
    faults = [
        lambda: publish_damaged(edition(new, 1), lambda chunk: chunk[:-1] + bytes([chunk[-1] ^ 1])),
        lambda: publish_damaged(edition(new, 2), lambda chunk: chunk[:-100]),
        lambda: publish(with_last(new, "weights", np.nan)),
        lambda: publish(with_last(new, "weight_index", 2**31)),
        lambda: publish(Model(new.arrays, new.manifest | {"probes": old.manifest["probes"]})),
        lambda: publish(Model(new.arrays, new.manifest | {"format_version": FORMAT_VERSION + 1})),
        lambda: publish(Model({"weights": np.zeros(3)}, {})),
    ]
    service = Service(redis.url, poll_seconds=0.02, admin_token="token")
    with service, Traffic(service, [old, new]) as traffic:
        for count, fault in enumerate(faults, 1):
            fault()
            wait_for(lambda count=count: service.metric("cyp_reload_failures_total") == count)
            redis.client.config_resetstat()
            time.sleep(0.1)
            assert "cmdstat_exists" not in redis.client.info("commandstats"), "it was fetched again"
            assert traffic.flow() == {old.version}
        assert len(service.logged("model out of sync")) == len(faults)
        assert service.http.post("/v1/admin/reload", headers=ADMIN).json()["code"] == "reload_failed"

        publish(new)
        service.wait_until_serving(new.version)
        wait_for(lambda: service.metric("cyp_model_in_sync", role="active") == 1)


def test_a_hundred_reloads_fail_no_request_and_leak_no_model(redis, old, new):
    models = [edition(old, 1, megabytes=1), edition(new, 2, megabytes=1)]
    for model in models:
        redis.store.publish(model)
    service = Service(redis.url, poll_seconds=3600, admin_token="token")
    with service, Traffic(service, models) as traffic:
        for count in range(100):
            version = models[count % 2].version
            redis.store.activate(version)
            assert service.http.post("/v1/admin/reload", headers=ADMIN).json()["model_version"] == version
            if count == 9:
                settled = service.megabytes()
        assert service.megabytes() < settled + 15  # The 90 models since would take over 90.
        assert service.metric("cyp_reloads_total") == 101
        assert len({version for version, _ in traffic.answers}) == 2


def test_workers_change_model_together_and_their_metrics_add_up(redis, old, new):
    with Service(redis.url, workers=2, access_log=True) as service:
        with Traffic(service, [old, new], clients=4, keep_alive=False) as traffic:
            redis.store.publish(new)
            service.wait_until_serving(new.version)
            assert traffic.flow() == {new.version}
            wait_for(lambda: len({line["pid"] for line in service.logged("request answered")}) == 2)
        assert service.metric("cyp_requests_total") == len(traffic.answers)
        assert service.metric("cyp_request_duration_seconds_count") == len(traffic.answers)


def test_a_pinned_service_keeps_its_version_stored_and_drains_on_sigterm(redis, old, new):
    redis.store.publish(new)
    body = json.dumps(REQUEST).encode()
    with (
        Service(redis.url, model_version=old.version, drain_seconds=2) as service,
        socket.create_connection(("127.0.0.1", service.port)) as slow,
    ):
        redis.store.publish(edition(new, 1))
        redis.store.collect(keep=1)
        assert redis.store.load(old.version).version == old.version
        slow.sendall(
            b"POST /v1/rank HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n" % len(body) + body[:9]
        )
        with Traffic(service, [old]) as traffic:
            service.process.terminate()
            wait_for(lambda: service.http.get("/healthz").headers.get("connection") == "close")
            assert traffic.flow() == {old.version}
        wait_for(lambda: not is_listening(service.port))
        slow.sendall(body[9:])
        assert slow.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert service.process.wait(30) == 0
