"""Sockets that a forked child closes at once. As it ended, it would shut down its parent's connections."""

import os
import socket
from weakref import WeakSet

from aiohttp import AddrInfoType

_sockets: WeakSet[socket.socket] = WeakSet()


def unshared_socket(address: AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    _sockets.add(made)
    return made


def _close_inherited() -> None:
    for inherited in _sockets:
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited)
