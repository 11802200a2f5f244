import os
import signal
from contextlib import ExitStack

import pytest
from support.commands import CHECKS
from support.twins import Twins

from hairpin_control import library
from hairpin_traffic.namespaces import End, connect, temporary_namespaces

# The virtual machine would take long over the sanitizers.
IN_GUEST = "HAIRPIN_TEST_GUEST" in os.environ


def pytest_sessionstart():
    if os.geteuid():
        pytest.exit("the tests load BPF programs, and need root: sudo make test")
    # A shell starts a background job with Ctrl-C ignored, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """So that no worker starts a slow test just as the other ends."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session")
def sanitizer_logs(tmp_path_factory):
    """Makes the daemon the one that was built with ASan and UBSan."""
    folder = tmp_path_factory.mktemp("sanitizers")
    with pytest.MonkeyPatch.context() as patch:
        if not IN_GUEST:
            patch.setenv("HAIRPIND", str(CHECKS / "hairpind"))
            patch.setenv("ASAN_OPTIONS", f"log_path={folder}/report")
            patch.setenv("UBSAN_OPTIONS", f"log_path={folder}/report:print_stacktrace=1")
        yield folder


@pytest.fixture(scope="session", autouse=True)
def own_xtables_lock(tmp_path_factory):
    """Legacy iptables would refuse to run while another worker's namespace has the lock."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XTABLES_LOCKFILE", str(tmp_path_factory.mktemp("xtables") / "lock"))
        yield


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_logs):
    yield
    reports = [path.read_text() for path in sanitizer_logs.iterdir()]
    for path in sanitizer_logs.iterdir():
        path.unlink()
    assert not reports, "\n".join(reports)


@pytest.fixture
def plain_daemon(monkeypatch):
    """For tests of memory or of a full table, which sanitizers distort."""
    monkeypatch.delenv("HAIRPIND")


@pytest.fixture
def p4_file(tmp_path):
    def write(text, name="test.p4"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def load(p4_file):
    """Compiles P4 text, and loads it into the kernel."""
    with ExitStack() as cleanup:
        yield lambda text: cleanup.enter_context(library.load(p4_file(text)))


@pytest.fixture
def twins(sanitizer_logs):
    with Twins.build() as built:
        built.up()
        yield built


@pytest.fixture
def machine():
    """A machine under test, whose eth0 and eth1 are cabled to far0 and far1 of another."""
    with temporary_namespaces("machine", "far") as (near, far):
        for at in (0, 1):
            ends = (
                End(near, f"eth{at}", f"02:00:00:00:aa:0{at}"),
                End(far, f"far{at}", f"02:00:00:00:bb:0{at}"),
            )
            connect(*ends, queues=2)
        yield near, far
