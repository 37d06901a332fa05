"""From a URL to a client: one Redis, Sentinel or Cluster, each with or without TLS."""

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
    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
        except ValueError:
            # Neither the URL nor the parser's message is repeated: either may hold a password.
            raise StoreError(
                f"the store's URL is malformed; write SCHEME://USER:PASSWORD@HOST:PORT with the password "
                f"percent-encoded and one of {', '.join(_SCHEMES)}, and end a Sentinel URL with /MASTER"
            ) from None

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        transport, _, self._topology = parts.scheme.partition("+")
        login, _, hosts = parts.netloc.rpartition("@")
        self.location = f"{parts.scheme}://{hosts}{parts.path}"

        path, port = parts.path, 6379
        if self._topology == "sentinel":
            master, _, database = path.strip("/").partition("/")
            if not master:
                raise ValueError
            self._master, path, port = unquote(master), f"/{database}", 26379
        addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
        self._nodes = [(address.hostname or "localhost", address.port or port) for address in addresses]
        if len(self._nodes) > 1 and not self._topology:
            raise ValueError

        options: dict[str, Any] = _DEFAULTS | parse_url(f"{transport}://{login}@{path}?{parts.query}")
        options.pop("connection_class", None)
        options.update(ssl=transport == "rediss", retry=Retry(ConstantBackoff(0.1), 1))
        self._options = options

    def connect(self) -> Any:
        options = dict(self._options)
        if self._topology == "cluster":
            return redis.RedisCluster(
                startup_nodes=[ClusterNode(*node) for node in self._nodes],
                require_full_coverage=False,
                # Otherwise the given host names are forgotten for addresses, which a restart may change.
                dynamic_startup_nodes=False,
                **options,
            )
        if self._topology == "sentinel":
            login = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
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
