#!/usr/bin/env python3
"""Three learning switches in a line, with a host on each: sudo hairpin bmv2 ./network.py"""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from controller import LearningController
from mininet.cli import CLI
from mininet.log import setLogLevel
from mininet.net import Mininet
from mininet.topo import LinearTopo

from hairpin.mininet import HairpinSwitch

PROGRAM = Path(__file__).with_name("learning_switch.p4")

setLogLevel("output")
network = Mininet(
    LinearTopo(k=3), partial(HairpinSwitch, program=PROGRAM), controller=None, autoSetMacs=True
)
with ExitStack() as cleanup:
    cleanup.callback(network.stop)
    network.start()
    for switch in network.switches:
        ports = [port for port, interface in switch.intfs.items() if interface.link]
        controller = LearningController(switch.grpc_address, switch.device_id, ports)
        cleanup.enter_context(closing(controller))
    CLI(network)
