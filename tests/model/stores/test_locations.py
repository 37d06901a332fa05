"""URLs, names and folders that are wrong or unusual."""

import subprocess
import sys
import traceback

import pytest
import redis

from cyp_model.stores import StoreError, open_store
from tests.model.stores.made_up import made_up_model
from tests.processes.basics import free_port, wait_for
from tests.processes.redis_server import RedisServer, tls_config

SECRET = "hunter2"


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{secret}@{host}",
        "rediss://user:{secret}@{host}/1",
        "redis://{host}?password={secret}",
        "redis://:{secret}@{host}?no_such_option=1",
        "redis://:{secret}@{host}?socket_timeout=soon",
        "redis://:{secret}/x@{host}",
        "redis://:{secret}#x@{host}",
        "redis://:x?{secret}@{host}",
        "redis://:x@{secret}@{host}",
        "redis://:[{secret}@{host}",
        "redis:/:{secret}@{host}",
        "user:{secret}@{host}",
        "{host}",
        "{host}/1",
        "reddis://:{secret}@{host}",
        "redis+sentinel://:{secret}@{host}",
        "redis+sentinel://:{secret}@{host}/main?sentinel_password={secret}s",
        "redis+cluster://:{secret}@{host}",
    ],
)
def test_a_url_that_fails_gives_one_line_without_its_password(url):
    url = url.format(secret=SECRET, host=f"127.0.0.1:{free_port()}")
    with pytest.raises(StoreError) as caught:
        open_store(url).state()
    assert "\n" not in str(caught.value)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("end", ["/one", "/1/2", "/-1"])
def test_a_mistyped_database_is_not_taken_for_another(end):
    with pytest.raises(StoreError, match="malformed"):
        open_store(f"redis://127.0.0.1:{free_port()}{end}")


@pytest.mark.parametrize("end", ["/1", "?db=1"])
def test_a_cluster_has_no_second_database(end):
    with pytest.raises(StoreError, match="only database 0"):
        open_store(f"redis+cluster://127.0.0.1:{free_port()}{end}")


def test_a_unix_socket_works():
    with RedisServer("unixsocket redis.sock") as server:
        store = open_store(f"unix://{server.client.config_get('dir')['dir']}/redis.sock?db=2")
        assert store.publish(made_up_model(0)).version == open_store(f"{server.url}/2").load().version


def test_sentinel_works_over_tls_with_its_own_password_and_an_unknown_authority_is_refused(tmp_path):
    tls = tls_config(tmp_path)
    with RedisServer(*tls, "requirepass one") as primary:
        watch = [f"sentinel monitor main 127.0.0.1 {primary.port} 1", "sentinel auth-pass main one"]
        with RedisServer(*tls, *watch, "requirepass two", sentinel=True) as sentinel:
            hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"  # The first is down.
            url = f"rediss+sentinel://:one@{hosts}/main/1?sentinel_password=two"
            assert open_store(f"{url}&ssl_ca_certs={tmp_path}/ca.pem").publish(made_up_model(0)).active
            with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
                open_store(url).state()


def test_cluster_works_over_tls(tmp_path):
    cluster = [
        "cluster-enabled yes",
        "tls-cluster yes",
        f"cluster-port {free_port()}",
        "cluster-announce-ip 127.0.0.1",
    ]
    with RedisServer(*tls_config(tmp_path), *cluster) as node:
        address = f"127.0.0.1:{node.port}?ssl_ca_certs={tmp_path}/ca.pem"
        with redis.from_url(f"rediss://{address}") as client:
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            wait_for(lambda: b"state:ok" in client.execute_command("CLUSTER", "INFO"))
        assert open_store(f"rediss+cluster://{address}&db=0").publish(made_up_model(0)).active


@pytest.mark.parametrize("name", ["", "..", "a/b", "a}", "a*", "a:b"])
def test_a_name_cannot_reach_another_models_files_or_keys(tmp_path, name):
    with pytest.raises(StoreError, match="cannot name"):
        open_store(tmp_path, name)


def test_a_folder_keeps_files_that_are_not_its_own_and_all_files_if_its_state_is_corrupt(tmp_path):
    store = open_store(tmp_path)
    store.publish(made_up_model(0))
    (tmp_path / "default/mine.safetensors").touch()
    store.collect(keep=1, grace=0)
    (tmp_path / "default/state.json").write_text("{")
    with pytest.raises(StoreError, match="corrupt"):
        store.publish(made_up_model(1))
    assert len(list(tmp_path.glob("default/*.safetensors"))) == 2


def test_reading_a_folder_creates_nothing_and_imports_no_redis(tmp_path):
    code = (
        "import sys, cyp_model.stores as s; s.open_store('store').state(); sys.exit('redis' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
