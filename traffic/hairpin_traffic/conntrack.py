"""A lab namespace's table of connections."""

import os
import socket
import struct
from pathlib import Path

from hairpin_p4.errors import HairpinError

from .cases import CannotRunError
from .namespaces import Namespace

_NETLINK_NETFILTER = 12
_FLUSH, _DUMP = (0x102, 0x5), (0x101, 0x301)
"""The type and the flags of each request. With no attribute, it is about all entries."""
_REQUEST = struct.Struct("=IHH8x4x")
_ANSWER = struct.Struct("=4xH10xi")
_NLMSG_ERROR = 2


def count_entries(namespace: Namespace) -> int:
    return _setting(namespace, "count")


def require_room(namespace: Namespace, entries: int) -> None:
    """The limit belongs to the whole machine, so a benchmark does not raise it."""
    if entries > (most := _setting(namespace, "max")):
        raise CannotRunError(
            f"it needs {entries:,} entries in conntrack, and the machine's "
            f"net.netfilter.nf_conntrack_max is {most:,}"
        )


def flush(namespace: Namespace) -> None:
    _request(namespace, *_FLUSH)


def collect_expired(namespace: Namespace) -> None:
    """Do the garbage collector's work in this thread, for a table that has only expired entries.

    A dump removes those that it meets. Unlike a flush, it announces that as a timeout would.
    """
    _request(namespace, *_DUMP)


def _request(namespace: Namespace, kind: int, flags: int) -> None:
    with (
        namespace.entered(),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER) as netlink,
    ):
        netlink.send(_REQUEST.pack(_REQUEST.size, kind, flags))
        answer, error = _ANSWER.unpack(netlink.recv(_ANSWER.size))
    if answer == _NLMSG_ERROR and error:
        raise HairpinError(f"conntrack refuses a request: {os.strerror(-error)}")


def _setting(namespace: Namespace, name: str) -> int:
    with namespace.entered():
        return int(Path(f"/proc/sys/net/netfilter/nf_conntrack_{name}").read_text())
