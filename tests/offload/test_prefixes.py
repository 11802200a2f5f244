"""Route lists, as people have them."""

import gzip

import pytest

from hairpin import HairpinError
from hairpin_offload.prefixes import Prefix, pick_destinations, read_prefixes

EXPECTED = ["10.0.0.0/8", "192.0.2.1/32", "2001:db8::/32"]
FORMS = {
    "plain": b"10.0.0.0/8\n192.0.2.1\n2001:db8::/32\n",
    "Windows": b"\xef\xbb\xbf10.0.0.0/8\r\n192.0.2.1/32\r\n2001:DB8::/32",
    "comments": b"; caf\xe9\n# more\n\n 10.0.0.0/8 # why\n192.0.2.1\n2001:db8::/32\n10.0.0.0/8\n",
    "columns": b'10.0.0.0/8\t15169\n"192.0.2.1",x\n2001:db8::/32;a;b\n,,\n',
    "ip route": b"blackhole 10.0.0.0/8 proto bird\n192.0.2.1 metric 5\n\tnexthop via 10.0.0.1 dev e\n2001:db8::/32 dev e pref medium\n",
}


def read(path):
    return [str(prefix) for prefix in read_prefixes(path)]


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms(content, tmp_path):
    (tmp_path / "list").write_bytes(content)
    (tmp_path / "list.gz").write_bytes(gzip.compress(content))
    assert read(tmp_path / "list") == read(tmp_path / "list.gz") == EXPECTED


def test_default_routes(tmp_path):
    (tmp_path / "list").write_text("default via 10.0.0.1 dev e\ndefault dev e pref medium\n")
    assert read(tmp_path / "list") == ["0.0.0.0/0", "::/0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"10.0.0.0/8\nprefix\n", ":2: 'prefix' is not a prefix, such as 192.0.2.0/24"),
        (b"10.0.0/8", ":1: '10.0.0/8' is not a prefix, such as 192.0.2.0/24"),
        (b"10.0.0.0/33", ":1: the length in '10.0.0.0/33' must be from 0 to 32"),
        (
            b"10.0.0.1/8",
            ":1: '10.0.0.1/8' has bits set beyond its length; did you mean 10.0.0.0/8?",
        ),
        (
            b"10.0.0.0 / 8",
            ":1: write the prefix as ADDRESS/LENGTH, with no space or other column between",
        ),
        (
            b"10.0.0.0,8",
            ":1: write the prefix as ADDRESS/LENGTH, with no space or other column between",
        ),
        (
            b"10.0.0.0 255.0.0.0",
            ":1: write the prefix as ADDRESS/LENGTH, with no space or other column between",
        ),
        (b"10.0.0.0/8 11.0.0.0/8", ":1: there is more than one prefix on this line"),
        (b"1" * 5000, ":1: a line may have at most 4096 characters"),
        (
            "10.0.0.0/8".encode("utf-16"),
            ":1: this is not UTF-8 text; if it is compressed, its name must end in .gz",
        ),
        (b"# nothing\n", ": there is no prefix in this file"),
    ],
)
def test_a_bad_line_is_named(content, message, tmp_path):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(HairpinError) as caught:
        read(tmp_path / "list")
    assert str(caught.value) == f"{tmp_path / 'list'}{message}"


def test_a_cut_archive(tmp_path):
    (tmp_path / "list.gz").write_bytes(gzip.compress(FORMS["plain"])[:-12])
    with pytest.raises(HairpinError, match="ended before"):
        read(tmp_path / "list.gz")


def test_destinations_lie_in_the_prefixes():
    prefixes = [Prefix.parse(text) for text in EXPECTED]
    hosts = pick_destinations(prefixes, 100)
    assert [sum(prefix.holds(host) for prefix in prefixes) for host in hosts] == [1] * 100
    assert len(set(hosts)) > 50
