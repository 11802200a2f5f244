"""A switch with a CPU port, which does what a packet's first bytes say."""

import random
from pathlib import Path

CONTROLLED = Path(__file__).parents[1] / "offload/guest/controlled.p4"
CPU = 255
FLOOD, CLONE, CUT, STRIP, DEPTH, DROP = range(200, 206)


def frame(order, argument=0, *, length=60, type_=b"\x88\xb5"):
    return (
        bytes([order, argument, *bytes(10)]) + type_ + random.Random(length).randbytes(length - 14)
    )
