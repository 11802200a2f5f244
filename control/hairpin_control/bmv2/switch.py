"""Stands in for simple_switch and simple_switch_grpc.

This process only reads the flags and waits. Its child, the supervisor, runs the instance for as
long as a pipe from here is open, so that even SIGKILL takes the instance down.
"""

import json
import re
import signal
import subprocess
import sys
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from .settings import Settings
from .stand_ins import DEFAULT_THRIFT_PORT, Flags, number_up_to, tcp_port

_DROP_PORT = 511
_LOG_LEVELS = ("trace", "debug", "info", "warn", "error", "off")
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "[::]": "localhost"}


def main(name: str, arguments: list[str]) -> int:
    settings = read_settings(name, arguments)
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.supervisor"],
        stdin=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    lifeline = supervisor.stdin
    assert lifeline
    with suppress(BrokenPipeError):
        lifeline.write(json.dumps(settings._asdict()).encode() + b"\n")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as by nohup
            signal.signal(number, lambda *_: lifeline.close())
    return supervisor.wait()


def read_settings(name: str, arguments: list[str]) -> Settings:
    flags = _flags(name)
    # BMv2 wants its target's flags after a --. No flag has a meaning on both sides.
    given = flags.read([word for word in arguments if word != "--"])
    if not given.program and not given.no_p4:
        flags.error("give the JSON file that p4c wrote, or --no-p4")
    if given.drop_port != _DROP_PORT:
        flags.error(f"the port for drops is always {_DROP_PORT}")
    if given.pcap and not Path(given.pcap).is_dir():
        flags.error(f"--pcap: {given.pcap} is not a folder")
    if given.log_console and given.log_file:
        flags.error("give --log-console or --log-file, and not both")
    has_grpc = name == "simple_switch_grpc"
    if given.no_p4 and not has_grpc:
        flags.error("--no-p4 needs simple_switch_grpc, as only P4Runtime can set a program")
    is_quiet = _LOG_LEVELS.index(given.log_level) > _LOG_LEVELS.index("info")
    return Settings(
        command=name,
        name=given.name,
        interfaces=given.interface,
        program=None if given.no_p4 else given.program,
        device_id=given.device_id,
        thrift_port=given.thrift_port or DEFAULT_THRIFT_PORT,
        needs_thrift_port=bool(given.thrift_port) or not has_grpc,
        grpc_address=_grpc_address(flags, given) if has_grpc else None,
        cpu_port=given.cpu_port if has_grpc else None,
        pcap_folder=given.pcap,
        logs_to_console=given.log_console and not is_quiet,
        log_file=f"{given.log_file}.txt" if given.log_file and not is_quiet else None,
    )


def _flags(name: str) -> Flags:
    flags = Flags(name, "Hairpin's stand-in for BMv2's switch. It runs a program in XDP.")
    add = flags.add_argument
    add("program", nargs="?", help="the JSON file that the stand-in for p4c wrote")
    add("--no-p4", action="store_true", help="drop everything until a controller sets a program")
    add("-i", "--interface", type=_interface, action="append", default=[], metavar="N@IFACE")
    add("--device-id", type=number_up_to(2**64 - 1), default=0, metavar="N")
    add("--thrift-port", type=tcp_port, metavar="PORT", help="how simple_switch_CLI finds it")
    add("--pcap", nargs="?", const=".", metavar="DIR", help="write IFACE_in.pcap and _out.pcap")
    add("--log-console", action="store_true", help="print log_msg's messages")
    add("--log-file", metavar="NAME", help="write them to NAME.txt")
    add("-L", "--log-level", choices=_LOG_LEVELS, default="trace")
    add("--log-flush", action="store_true", help="the log is always flushed")
    add("--drop-port", type=number_up_to(_DROP_PORT), default=_DROP_PORT, metavar="511")
    add("--name", help="of the instance, for Hairpin's own commands (default: bmv2-THRIFT_PORT)")
    flags.ignore("--nanolog=", "--notifications-addr=", "--debugger", "--debugger-addr=")
    flags.ignore("--dump-packet-data=", "--log-file-max-size=", "--log-file-max-files=")
    flags.ignore("--max-port-count=", "--max-mc-groups=", "--max-l1-entries=", "--max-l2-entries=")
    flags.ignore("--priority-queues=", "--enable-swap", "--disable-swap")
    flags.refuse(
        dict.fromkeys(("--use-files=", "--packet-in="), "packets come only from interfaces")
        | {"--restore-state=": "load entries with simple_switch_CLI or hairpin table load"}
        | {"--load-modules=": "a program in XDP cannot call C++ externs"}
    )
    if name == "simple_switch_grpc":
        add("--grpc-server-addr", default="0.0.0.0:9559", metavar="HOST:PORT")
        add("--cpu-port", type=number_up_to(_DROP_PORT - 1), metavar="N")
        tls = ("ssl", "cacert=", "cert=", "key=", "with-client-auth")
        flags.refuse(
            {f"--grpc-server-{word}": "for TLS, use hairpin up --p4runtime" for word in tls}
            | {"--dp-grpc-server-addr=": "packets come only from interfaces"}
        )
    return flags


def _interface(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,9}@.+", text):
        raise ArgumentTypeError(f"expected N@IFACE, found '{text}'")
    return text


def _grpc_address(flags: Flags, given: Namespace) -> str:
    host, _, port = (address := str(given.grpc_server_addr)).rpartition(":")
    if host not in _LOOPBACK_FOR:
        return address
    loopback = f"{_LOOPBACK_FOR[host]}:{port}"
    flags.say(f"P4Runtime has no TLS here, so it listens on {loopback} and not on {address}")
    return loopback
