"""From a URL to a client: one Redis, Sentinel or Cluster, each with or without TLS."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import ConstantBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from cyp_model.stores.backend import StoreError

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster")
_DEFAULTS = {"socket_timeout": 2.0, "socket_connect_timeout": 2.0, "socket_read_size": 1 << 18, "protocol": 2}


class RedisUrl:
    """A store's URL. `location` is the URL without its login and options, and so is safe to print."""

    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
        except ValueError:
            # Neither the URL nor the parser's message is repeated: either may hold a password.
            raise StoreError(
                f"the store's URL is malformed; write SCHEME://USER:PASSWORD@HOST:PORT/DB with the password "
                f"percent-encoded and one of {', '.join(_SCHEMES)}, and put /MASTER before a Sentinel's /DB"
            ) from None
        if self._topology == "cluster" and self._options.pop("db", 0) != 0:
            raise StoreError("a Redis cluster has only database 0; keep models apart with --name instead")

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        transport, _, self._topology = parts.scheme.partition("+")
        login, _, hosts = parts.netloc.rpartition("@")
        self.location = f"{parts.scheme}://{hosts}{parts.path}"

        path = parts.path
        default_port = 6379
        if self._topology == "sentinel":
            master, _, database = path.strip("/").partition("/")
            if not master:
                raise ValueError
            self._master = unquote(master)
            path = f"/{database}"
            default_port = 26379
        # redis-py would take a mistyped database for number 0.
        if transport != "unix" and not re.fullmatch(r"/*[0-9]*/*", path):
            raise ValueError
        addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
        self._nodes = [
            (address.hostname or "localhost", address.port or default_port) for address in addresses
        ]
        if len(self._nodes) > 1 and not self._topology:
            raise ValueError

        self._options: dict[str, Any] = _DEFAULTS | parse_url(f"{transport}://{login}@{path}?{parts.query}")
        self._options.pop("connection_class", None)
        self._options.update(ssl=transport == "rediss", retry=Retry(ConstantBackoff(0.1), 1))

    def connect(self, key: str) -> Any:
        """A client for the keys that share the hash tag of `key`."""
        options = dict(self._options)
        if self._topology == "cluster":
            return _OneShardClient(
                key,
                startup_nodes=[ClusterNode(*node) for node in self._nodes],
                require_full_coverage=False,
                # Otherwise the given host names are forgotten for addresses, which a restart may change.
                dynamic_startup_nodes=False,
                **options,
            )
        if self._topology == "sentinel":
            login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
            sentinels = redis.Sentinel(self._nodes, sentinel_kwargs=options | login | {"db": 0}, **options)
            return sentinels.master_for(self._master)
        if "path" in options:
            return redis.Redis(unix_socket_path=options.pop("path"), **options)
        return redis.Redis(*self._nodes[0], **options)

    def without_passwords(self, text: str) -> str:
        for option, value in self._options.items():
            if option.endswith("password"):
                text = text.replace(value, "***")
        return text


class _OneShardClient(redis.RedisCluster):
    """Sends the commands that name no key to the shard of `key`, so that the other shards may be down."""

    def __init__(self, key: str, **options: Any) -> None:
        self._key = key
        super().__init__(**options)

    def command(self, **options: Any) -> Any:
        return super().command(target_nodes=self.get_node_from_key(self._key), **options)

    def scan_iter(self, *arguments: Any, **options: Any) -> Any:
        self.nodes_manager.initialize()  # The shard may have failed over while a model was trained.
        return super().scan_iter(*arguments, target_nodes=self.get_node_from_key(self._key), **options)
