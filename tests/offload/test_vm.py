"""Runs the tests in guest/ under Debian's kernel, with one boot, and reports each of them."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.card_cases import prepare

from hairpin_daemon import client
from hairpin_offload.virtual_card import machine_with_card
from hairpin_offload.vm import SHARED
from hairpin_p4.targets.profiles import Card

GUEST = Path(__file__).with_name("guest")
NAMES = [
    name
    for file in sorted(GUEST.glob("test_*.py"))
    for name in re.findall(r"^def (test_\w+)", file.read_text(), re.M)
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report(builds, tmp_path_factory, request):
    items = (item for item in request.session.items if item.originalname == "test_in_guest")
    chosen = [item.callspec.params["name"] for item in items]
    shared = tmp_path_factory.mktemp("vm")
    client.build_program("router")
    client.build_program("router", card=Card(cache_size=2048))
    shutil.copytree(builds, shared / "builds")
    prepare(shared, tmp_path_factory.mktemp("cases"))
    machine = machine_with_card(print)
    command = [
        "env",
        f"HAIRPIN_TEST_BUILDS={SHARED}/builds",
        f"HAIRPIN_TEST_CARD={machine.modules[0]}",
    ]
    command += [sys.executable, "-m", "pytest", "-k", " or ".join(chosen)]
    command += [
        str(GUEST),
        "-p",
        "no:cacheprovider",
        "--tb=short",
        f"--junitxml={SHARED}/report.xml",
    ]
    with_nics = replace(machine, modules=machine.kernel.module_files("e1000e"), nics=["e1000e"] * 2)
    output = with_nics.run(command, shared, seconds=3600).stdout
    assert (shared / "report.xml").exists(), output
    return {
        case.get("name"): case for case in ElementTree.parse(shared / "report.xml").iter("testcase")
    }


@pytest.mark.parametrize("name", NAMES)
def test_in_guest(name, report):
    print(f"It took {report[name].get('time')} s in the guest.")
    if len(report[name]):
        pytest.fail("\n".join(f"{each.tag}: {each.text}" for each in report[name]), pytrace=False)
