"""Several workers under one supervisor: one model in memory, replacements, and the end."""

import json
import os
import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cyp_model.stores import open_store
from cyp_service.models import map_model
from cyp_service.supervising.shared_memory import shared_file
from tests.processes.basics import is_listening, wait_for
from tests.processes.service import Service
from tests.service.traffic import REQUEST, Traffic
from tests.service.trained import edition

ADMIN = {"authorization": "Bearer token"}
FORMAT_1 = Path(__file__).parents[1] / "model/format/stored/format-1"

reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def replace_worker(service, signal_number=signal.SIGKILL):
    """Returns the process id of the worker that was ended."""
    started = len(service.logged("worker started"))
    pid = service.worker_pids[0]
    os.kill(pid, signal_number)
    wait_for(lambda: len(service.logged("worker started")) > started, 60)
    return pid


def mapped_models(pid):
    """The inode of each."""
    return set(re.findall(r"(\d+) +/memfd:cyp-model", Path(f"/proc/{pid}/maps").read_text()))


def answering_workers(service):
    return {line["pid"] for line in service.logged("request answered")}


def test_a_replacement_is_warm_and_keeps_the_version_with_redis_down_and_restored(redis, old, new):
    redis.client.save()
    redis.store.publish(new)
    with Service(redis.url, workers=2, access_log=True) as service:
        redis.kill()
        wait_for(lambda: service.metric("cyp_store_up") == 0)
        died = replace_worker(service)
        with Traffic(service, [new], clients=4, keep_alive=False) as traffic:
            wait_for(lambda: answering_workers(service) == set(service.worker_pids) or traffic.failures)
        (line,) = service.logged("worker died")
        assert (line["worker_pid"], line["exit_code"], line["level"]) == (died, -signal.SIGKILL, "error")
        answered = len(traffic.answers)

        redis.start()
        wait_for(lambda: service.logged("model out of sync"))
        assert redis.store.state().active == old.version
        replace_worker(service)
        with Traffic(service, [new], clients=4, keep_alive=False) as traffic:
            wait_for(lambda: answering_workers(service) >= set(service.worker_pids) or traffic.failures)
        assert service.metric("cyp_requests_total") == answered + len(traffic.answers)
        assert service.metric("cyp_workers") == 2

        redis.store.activate(old.version)
        service.wait_until_serving(old.version)


@reads_proc
def test_a_model_is_fetched_once_and_mapped_by_all_who_then_let_go_of_it(redis, old, new, tmp_path):
    with Service(redis.url, workers=3, poll_seconds=3600, admin_token="token", cache_dir=tmp_path) as service:
        wait_for(lambda: open_store(tmp_path).state().active)
        replace_worker(service)
        pids = [service.process.pid, *service.worker_pids]
        first = mapped_models(pids[0])

        large = edition(new, 1, megabytes=4)
        redis.store.publish(large)
        redis.client.config_resetstat()
        assert service.http.post("/v1/admin/reload", headers=ADMIN).json()["model_version"] == large.version
        assert service.metric("cyp_model_info", version=large.version) == 3
        assert 1 <= redis.client.info("stats")["total_net_output_bytes"] / len(large.blob) < 1.1

        wait_for(lambda: not first & mapped_models(pids[0]))
        (inode,) = mapped_models(pids[0])
        assert [mapped_models(pid) for pid in pids] == [{inode}] * 4
        for pid in pids:
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    assert str(link.stat().st_ino) == inode or "cyp-model" not in str(link.readlink())


def test_without_memfd_a_model_is_shared_through_a_temporary_file(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with shared_file([b"a ", b"model"]) as file:
        memory = map_model(file.fileno())
    assert memory[:] == b"a model"


def test_a_mapping_that_is_dropped_leaves_the_others_whole():
    content = os.urandom(3_000_000)
    with shared_file([content]) as file:
        kept = map_model(file.fileno())
        map_model(file.fileno())
    assert kept[:] == content


def test_a_model_of_the_first_format_is_served_and_cached_under_its_stored_version(tmp_path):
    version = open_store(FORMAT_1).state().active
    with Service(FORMAT_1, workers=2, cache_dir=tmp_path / "cache") as service:
        served = service.http.post("/v1/rank", json=REQUEST).json()
        wait_for(lambda: open_store(tmp_path / "cache").state().active == version)
    assert served["model_version"] == version
    with Service(tmp_path / "empty", cache_dir=tmp_path / "cache") as service:
        assert service.http.post("/v1/rank", json=REQUEST).json() == served


def test_probes_are_answered_during_a_slow_start_and_then_all_workers_are_ready_at_once(redis, old):
    redis.process.send_signal(signal.SIGSTOP)
    with Service(f"{redis.url}?socket_timeout=600", workers=3, ready=False) as service:
        assert service.http.get("/healthz").status_code == 200
        assert service.http.get("/readyz").status_code == 503
        redis.process.send_signal(signal.SIGCONT)
        wait_for(lambda: service.http.get("/readyz").is_success, 180)
        with Traffic(service, [old], clients=4, keep_alive=False) as traffic:
            traffic.flow(50)


def test_a_hung_worker_is_replaced_and_holds_up_no_model_for_good(redis, new):
    with Service(redis.url, workers=2) as service:
        hung = service.worker_pids[0]
        os.kill(hung, signal.SIGSTOP)
        redis.store.publish(new)
        wait_for(lambda: service.logged("worker died"), 60)
        service.wait_until_serving(new.version)
        assert [line["worker_pid"] for line in service.logged("worker hung")] == [hung]


def test_workers_end_with_their_supervisor(folder):
    with Service(folder, workers=2, drain_seconds=600) as service:
        service.process.kill()
        wait_for(lambda: not is_listening(service.port))
        wait_for(lambda: service.megabytes() == 0)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["SIGTERM", "Ctrl-C"])
def test_after_the_drain_the_port_closes_while_a_request_is_still_in_flight(folder, old, send):
    body = json.dumps(REQUEST).encode()
    head = b"POST /v1/rank HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n" % len(body)
    with (
        Service(folder, workers=2, drain_seconds=1, body_timeout_seconds=60) as service,
        socket.create_connection(("127.0.0.1", service.port)) as slow,
    ):
        slow.sendall(head + body[:9])
        send(service.process.pid, signal.SIGTERM if send is os.kill else signal.SIGINT)
        wait_for(lambda: service.http.get("/healthz").headers.get("connection") == "close")
        wait_for(lambda: not is_listening(service.port), 15)
        slow.sendall(body[9:])
        assert slow.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert service.process.wait(30) == 0
        assert not service.logged("worker died")
