"""Sends an exact number of frames through a forwarder in the lab, and loses none."""

from hairpin_p4.errors import HairpinError

from ..streams import Stream
from ..testbeds.dut import Dut
from ..workloads.base import Forwarder
from ..xsk import Options
from .base import Deployment
from .tester import Tester

# Fewer than a veth's ring holds.
_BATCH = 192


def send_burst(tester: Tester, forwarder: Forwarder, dut: Dut, stream: Stream, count: int) -> None:
    """The stream's first frames go into the DUT's ingress. It raises unless all come out.

    The sender and the forwarder take turns on one CPU, so no ring overflows.
    """
    deployment = Deployment(dut, forwarder)
    for threads in (dut.napi_threads, *(cable.far_napi_threads for cable in dut.cables)):
        assert threads
        threads.place(dut.cpus[:1], is_urgent=True)
    options = Options(batch=_BATCH, count=count)
    with tester.counting(deployment):
        with tester.pushing(deployment, stream, options, dut.cpus[0]) as sender:
            sender.wait()
        received = tester.drained(count)
    if received != count:
        raise HairpinError(f"of {count:,} packets into {dut.ingress.port}, {received:,} came out")
