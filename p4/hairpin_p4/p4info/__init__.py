"""P4Info: what a P4Runtime controller is told of a program. It is p4c's for the same source.

Importing this loads protobuf, so the driver does that only when it is asked for the message.
"""

from .builder import build_p4info
from .formats import serialise

__all__ = ["build_p4info", "serialise"]
