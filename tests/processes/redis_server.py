"""`with RedisServer() as server: open_store(server.url)`, and the same for Sentinel and Cluster."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis
import trustme

from tests.processes.basics import free_port, is_listening, wait_for

CLUSTER_SLOTS = 16384


class RedisServer:
    """Each of `config` is a line of redis.conf, in which {port} stands for the server's port."""

    def __init__(self, *config, sentinel=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, retry=None)
        self._config = ["port {port}", "bind 127.0.0.1", *([] if sentinel else ['save ""']), *config]
        self._flags = ["--sentinel"] if sentinel else []

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        Path(self._folder.name, "redis.conf").write_text("\n".join(self._config).format(port=self.port))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        command = ["redis-server", "./redis.conf", *self._flags]
        self.process = subprocess.Popen(command, cwd=self._folder.name, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


def tls_config(folder):
    """Lines that make a server speak TLS alone, under the authority in `folder`/ca.pem."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "redis.pem")
    files = {"cert": "redis.pem", "key": "redis.pem", "ca-cert": "ca.pem"}
    lines = [f"tls-{kind}-file {folder / name}" for kind, name in files.items()]
    return [*lines, "port 0", "tls-port {port}", "tls-auth-clients no", "tls-replication yes"]


@contextmanager
def redis_sentinel():
    """Yields the URL, the primary and its replica."""
    with (
        RedisServer("repl-diskless-sync-delay 0") as primary,
        RedisServer(f"replicaof 127.0.0.1 {primary.port}") as replica,
    ):
        wait_for(lambda: replica.client.info("replication")["master_link_status"] == "up")
        with RedisServer(
            f"sentinel monitor main 127.0.0.1 {primary.port} 1",
            f"sentinel known-replica main 127.0.0.1 {replica.port}",
            "sentinel down-after-milliseconds main 1000",
            "sentinel failover-timeout main 2000",
            sentinel=True,
        ) as sentinel:
            yield f"redis+sentinel://127.0.0.1:{sentinel.port}/main", primary, replica


@contextmanager
def redis_cluster(*config, shards=2):
    """Yields the first node's URL, and the primaries, which share the slots evenly and in order."""
    with ExitStack() as stack:
        nodes = []
        for n in range(shards):
            bus = free_port()
            node = stack.enter_context(RedisServer("cluster-enabled yes", f"cluster-port {bus}", *config))
            first_slot = n * CLUSTER_SLOTS // shards
            last_slot = (n + 1) * CLUSTER_SLOTS // shards - 1
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first_slot, last_slot)
            for earlier in nodes:
                earlier.client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            nodes.append(node)
        wait_for(lambda: all(_knows_the_cluster(node) for node in nodes))
        yield f"redis+cluster://127.0.0.1:{nodes[0].port}", nodes


def _knows_the_cluster(node):
    info = node.client.execute_command("CLUSTER", "INFO")
    return b"state:ok" in info and b"slots_ok:%d" % CLUSTER_SLOTS in info
