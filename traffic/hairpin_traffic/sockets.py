"""Sending and catching whole frames."""

import socket

from .namespaces import Namespace

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23


def packet_socket(namespace: Namespace, interface: str, *, listens: bool = True) -> socket.socket:
    with namespace.entered():
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        raw.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        raw.bind((interface, _ETH_P_ALL if listens else 0))
    return raw
