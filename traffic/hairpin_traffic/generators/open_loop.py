"""The open loop: an AF_XDP socket sends at a set rate, whatever becomes of the packets."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..beds.cpus import placed
from ..beds.site import Exit
from ..cases import CannotRunError
from ..streams import Stream
from ..xsk import Options, Waiting, Xsk
from .base import OVERTIME, Lane, Load, Tally
from .tester import Tester

# Its timer starts a little before it does.
_START_SECONDS = 0.002


class OpenLoop:
    def __init__(self, tester: Tester) -> None:
        self._tester, self.exchange = tester, tester.exchange

    def run(self, lane: Lane, stream: Stream, load: Load) -> Tally:
        tester = self._tester
        with tester.counting(lane, is_timed=load.is_timed):
            if load.packets == 0:
                return self._listen(lane, load.seconds)
            # Once the sender runs, we may get no CPU until it has ended.
            before = lane.cpu_seconds()
            is_process = lane.forwarder.is_process  # which leaves us some, but may never rest
            waiting_room = placed(lane.site.cpus[0]) if is_process else nullcontext()
            with waiting_room, self.sending(lane, stream, load) as sender:
                if is_process:
                    before = lane.cpu_seconds()
                sent, seconds = sender.wait()
                cpu_seconds = lane.cpu_seconds() - before
            return Tally(
                intended=load.packets,
                sent=sent,
                received=tester.drained(0 if lane.forwarder.exit is Exit.NOWHERE else sent),
                seconds=seconds,
                cpu_seconds=cpu_seconds,
                delays=tester.delays(),
            )

    @contextmanager
    def sending(
        self, lane: Lane, stream: Stream, load: Load, waiting: Waiting = Waiting.SPIN
    ) -> Iterator[Xsk]:
        options = Options(
            seconds=load.seconds * OVERTIME + _START_SECONDS,
            count=load.packets or 0,
            rate=load.rate or 0,
            stamps=load.is_timed,
            waiting=waiting,
        )
        with self._tester.pushing(lane, stream, options, place_threads(lane)) as sender:
            yield sender

    def _listen(self, lane: Lane, seconds: float) -> Tally:
        """To a forwarder that sends packets of its own."""
        place_threads(lane)
        start, received, before = time.monotonic(), self._tester.received(), lane.cpu_seconds()
        time.sleep(seconds)
        return Tally(
            intended=0,
            sent=0,
            received=self._tester.received() - received,
            seconds=time.monotonic() - start,
            cpu_seconds=lane.cpu_seconds() - before,
        )


def place_threads(lane: Lane) -> int:
    """Returns the sender's CPU."""
    site = lane.site
    cpu = (site.spare_cpus or site.cpus)[0]
    if site.pollers:
        if len(site.cpus) > 1:
            raise CannotRunError("over a veth, the open loop reaches one queue only")
        site.pollers.place(site.cpus, is_urgent=True)
    for cable in site.cables:
        if cable.far_pollers:
            cable.far_pollers.place([cpu], is_urgent=True)
    return cpu
