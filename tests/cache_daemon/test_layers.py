"""The daemon's folders include only those below them, as import-linter has it for Python."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "cache-daemon"
LAYERS = ["lib", "card", "netlink", "ports", "mirror", "conntrack", "daemon"]


def included(source):
    """The files of cache-daemon/ that a source names. The rest are the system's, or in bpf/."""
    names = re.findall(r'^#\s*include ["<](.+)[">]', source.read_text(), re.M)
    found = (
        [path for path in (source.parent / name, ROOT / name) if path.exists()] for name in names
    )
    return [paths[0].resolve() for paths in found if paths]


def layer(source):
    return LAYERS.index(source.relative_to(ROOT).parts[0])


@pytest.fixture(scope="module")
def includes():
    return {source: included(source) for source in ROOT.rglob("*.[ch]")}


def test_no_folder_includes_one_above_it(includes):
    upwards = [
        (source, header)
        for source, headers in includes.items()
        for header in headers
        if layer(header) > layer(source)
    ]
    assert upwards == []


def test_no_header_includes_itself_through_others(includes):
    assert set(TopologicalSorter(includes).static_order()) == set(includes)


def test_the_configuration_knows_only_the_settings_of_the_mirror_and_the_ports(includes):
    assert {header.name for header in includes[ROOT / "daemon/config.h"]} == {"config.h"}
