"""Runs the tests in guest/ under Debian's kernel, with one boot, and reports each of them."""

import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hairpin_daemon import client
from hairpin_offload.virtual_card import machine_with_card
from hairpin_offload.vm import SHARED

GUEST = Path(__file__).with_name("guest")
NAMES = [
    name
    for file in sorted(GUEST.glob("test_*.py"))
    for name in re.findall(r"^def (test_\w+)", file.read_text(), re.M)
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report(builds, tmp_path_factory):
    shared = tmp_path_factory.mktemp("vm")
    client.build_program("router")
    shutil.copytree(builds, shared / "builds")
    command = ["env", f"HAIRPIN_TEST_BUILDS={SHARED}/builds", sys.executable, "-m", "pytest"]
    command += [
        str(GUEST),
        "-p",
        "no:cacheprovider",
        "--tb=short",
        f"--junitxml={SHARED}/report.xml",
    ]
    output = machine_with_card(print).run(command, shared, seconds=2400).stdout
    assert (shared / "report.xml").exists(), output
    return {
        case.get("name"): case for case in ElementTree.parse(shared / "report.xml").iter("testcase")
    }


@pytest.mark.parametrize("name", NAMES)
def test_in_guest(name, report):
    if len(report[name]):
        pytest.fail("\n".join(f"{each.tag}: {each.text}" for each in report[name]), pytrace=False)
