"""PTF's tests of forwarder.p4. run.sh runs them."""

import ptf
from ptf import testutils
from ptf.base_tests import BaseTest
from scapy.packet import Packet

import hairpin

HOST, SWITCH, GATEWAY = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"


def arriving(destination: str, ttl: int = 64) -> Packet:
    return testutils.simple_udp_packet(eth_src=HOST, eth_dst=SWITCH, ip_dst=destination, ip_ttl=ttl)


def leaving(destination: str) -> Packet:
    return testutils.simple_udp_packet(
        eth_src=SWITCH, eth_dst=GATEWAY, ip_dst=destination, ip_ttl=63
    )


class WithRoutes(BaseTest):
    def setUp(self) -> None:
        super().setUp()
        self.dataplane = ptf.dataplane_instance
        self.dataplane.flush()
        self.switch = hairpin.running("forwarder")
        self.addCleanup(self.switch.clear, "routes")
        for prefix, port in {"10.0.0.0/8": 1, "10.2.0.0/16": 2}.items():
            self.switch.add("routes", {"dst": prefix}, "forward", {"port": port, "mac": GATEWAY})


class LongestPrefixWins(WithRoutes):
    def runTest(self) -> None:  # noqa: N802
        for destination, port in {"10.1.0.1": 1, "10.2.0.1": 2}.items():
            testutils.send_packet(self, 0, arriving(destination))
            testutils.verify_packets(self, leaving(destination), [port])


class DropsAreCounted(WithRoutes):
    def runTest(self) -> None:  # noqa: N802
        before = self.switch.counter("drops", 0)
        testutils.send_packet(self, 0, arriving("192.0.2.1"))
        testutils.send_packet(self, 0, arriving("10.1.0.1", ttl=1))
        testutils.verify_no_other_packets(self)
        self.assertEqual(self.switch.counter("drops", 0), before + 2)
