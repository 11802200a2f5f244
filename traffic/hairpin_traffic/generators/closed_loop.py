"""The closed loop: it finds how many packets a forwarder handles for each second of its CPU.

Frames circle between the forwarder and the tester, on different CPUs. Where none comes back, the
two take turns on one CPU, so that the forwarder still finds its ring full whenever it runs.
"""

import time

from hairpin_p4.errors import HairpinError

from ..beds.site import Exit
from ..cases import CannotRunError
from ..streams import Stream
from ..xsk import Options
from .base import Lane, Load, Tally
from .tester import Tester

# Fewer than a veth's ring of 256 holds, so that none is dropped.
_IN_FLIGHT = 192
_STALLED_SECONDS = 2
_LEAD_IN = 0.1
"""Of a trial's length. The last forwarder has left nothing of this one's in the CPU's caches."""


class ClosedLoop:
    def __init__(self, tester: Tester) -> None:
        self._tester, self.exchange = tester, tester.exchange

    def run(self, lane: Lane, stream: Stream, load: Load) -> Tally:
        site = lane.site
        if load.rate is not None or not site.pollers or lane.forwarder.is_process:
            raise CannotRunError("the closed loop finds only the capacity of a kernel's own code")
        if lane.forwarder.exit is Exit.NOWHERE:
            return self._take_turns(lane, stream, load.seconds)
        self._circle(lane, stream, load.seconds * _LEAD_IN)
        return self._circle(lane, stream, load.seconds)

    def _circle(self, lane: Lane, stream: Stream, seconds: float) -> Tally:
        site, tester, sink = lane.site, self._tester, lane.way_out.far_pollers
        senders = site.spare_cpus[: len(site.cpus)]
        assert site.pollers and sink
        site.pollers.place(site.cpus)
        sink.place(senders)
        seeds = stream.frames(_IN_FLIGHT)
        seeded = len(seeds) * len(senders)
        with tester.counting(lane):
            tester.close_loop(stream, lane.growth)
            before, start = lane.cpu_seconds(), time.monotonic()
            for cpu in senders:
                tester.seed(seeds, cpu)
            time.sleep(seconds)
            tester.open_loop()
            elapsed = time.monotonic() - start
            while (received := tester.drained(0)) != (sent := seeded + tester.sent_again()):
                if time.monotonic() > start + elapsed + _STALLED_SECONDS:
                    raise HairpinError(f"of {sent:,} packets in a loop, {received:,} came back")
        return _tally(sent, received, elapsed, lane.cpu_seconds() - before)

    def _take_turns(self, lane: Lane, stream: Stream, seconds: float) -> Tally:
        site = lane.site
        if len(site.cpus) > 1:
            raise CannotRunError("the lab measures dropping on one core only")
        assert site.pollers
        site.pollers.place(site.cpus, is_urgent=True)
        options, before = Options(batch=_IN_FLIGHT, seconds=seconds), lane.cpu_seconds()
        with self._tester.counting(lane):
            with self._tester.pushing(lane, stream, options, site.cpus[0]) as sender:
                sent, elapsed = sender.wait()
            received = self._tester.drained(0)
        return _tally(sent, received, elapsed, lane.cpu_seconds() - before)


def _tally(sent: int, received: int, seconds: float, cpu_seconds: float) -> Tally:
    return Tally(
        intended=None,
        sent=sent,
        received=received,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        is_closed_loop=True,
    )
