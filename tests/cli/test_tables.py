"""`hairpin table` and `hairpin counter`, on a running program."""

import json

import pytest
from support.commands import hairpin
from support.programs import REFLECTOR
from support.twins import mac, udp


@pytest.fixture
def command(twins, p4_file):
    twins.up(program=p4_file(REFLECTOR))
    return lambda line, **options: hairpin(*line.split(), inside=twins.ours.router, **options)


def reflected_to(twins, destination):
    return [each.hop[1] for each in twins.ours.exchange(bytes(udp(4, destination)), "in0")]


def test_entries_take_effect_are_listed_as_they_were_typed_and_go(command, twins):
    lines = [
        "hdr.h.protocol=17 hdr.h.dst=10.0.0.0/8 reflect mac=02:00:00:00:00:0a slot=1",
        "hdr.h.protocol=17 hdr.h.dst=10.1.2.3/32 reflect mac=02:00:00:00:00:0b slot=3",
    ]
    assert command(f"table add routes {lines[0]}").returncode == 0
    # A bare address is a host, and never a default route.
    command("table add C.routes dst=10.1.2.3 protocol=0x11 reflect slot=3 mac=02-00-00-00-00-0B")
    assert command("table list routes").stdout.splitlines() == [*lines, "default: drop"]
    seen = [reflected_to(twins, each) for each in ("10.1.2.3", "10.1.2.4", "10.9.9.9", "11.0.0.1")]
    assert seen == [[mac(0, 11)], [mac(0, 10)], [mac(0, 10)], []]
    assert json.loads(command("counter seen 0 1 3 --json").stdout)["counts"] == {
        "0": 0,
        "1": 2,
        "3": 1,
    }

    command("table delete routes protocol=17 dst=10.0.0.0/8")
    command("table default routes reflect mac=0x02000000000c slot=0")
    assert reflected_to(twins, "10.9.9.9") == [mac(0, 12)]
    assert len(json.loads(command("table list routes --json").stdout)["entries"]) == 1


def test_a_mistake_gets_one_message_and_changes_nothing(command):
    mistakes = {
        "table add rotes dst=1.0.0.0/8 drop": "did you mean 'routes'",
        "table add routes dst=1.0.0.0/8 drop": "no value is given for the key hdr.h.protocol",
        "table add routes protocol=1 dst=1.0.0.1/8 drop": "bits set beyond its prefix",
        "table add routes protocol=1 dst=::1:0:0 drop": "does not fit",
        "table add routes protocol=1 dst=1.0.0.300 drop": "is not a number or an address",
        "table add routes protocol=1 dst=1.0.0.3": "an action's name must follow",
        "table add routes protocol=1 dst=1.0.0.3 reflect slot": "expected NAME=VALUE",
        "table delete routes protocol=1 dst=1.0.0.3": "there is no such entry",
        "counter seen 4": "the last index of C.seen is 3",
    }
    for line, message in mistakes.items():
        result = command(line)
        assert result.returncode and message in result.stderr, line
    assert "needs root" in command("table default routes drop", as_user=True).stderr
    assert command("table list routes").stdout == "default: drop\n"


def test_a_table_that_follows_linux_is_only_read(twins):
    result = hairpin("table", "delete", "ipv4.routes", "dst=0.0.0.0/0", inside=twins.ours.router)
    assert (result.returncode, "follows Linux" in result.stderr) == (1, True)
    listed = hairpin("table", "list", "ipv6.routes", inside=twins.ours.router).stdout
    assert "ip.dst=::/0 via next_hop=" in listed
