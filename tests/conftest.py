import hashlib
import os
import pickle
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.commands import CHECKS
from support.twins import Twins

from hairpin_daemon import client, library
from hairpin_daemon.build import build_program
from hairpin_p4.files import find_program
from hairpin_p4.toolchain import OWN

# The virtual machine would take long over the sanitizers and over compiling.
IN_GUEST = "HAIRPIN_TEST_BUILDS" in os.environ


def pytest_sessionstart():
    if os.geteuid():
        pytest.exit("the tests load BPF programs, and need root: sudo make test")


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """Holds each program that a daemon has been started with, so that it is compiled once."""
    folder = Path(os.environ.get("HAIRPIN_TEST_BUILDS") or tmp_path_factory.mktemp("builds"))

    def build_once(program, toolchain=OWN, card=None):
        what = find_program(program).read_bytes() + repr((toolchain, card)).encode()
        kept = folder / hashlib.sha256(what).hexdigest()
        if not kept.exists():
            kept.write_bytes(pickle.dumps(build_program(program, toolchain, card)))
        return pickle.loads(kept.read_bytes())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "build_program", build_once)
        yield folder


@pytest.fixture(scope="session")
def sanitizer_logs(tmp_path_factory, builds):
    """Makes the daemon the one that was built with ASan and UBSan."""
    folder = tmp_path_factory.mktemp("sanitizers")
    with pytest.MonkeyPatch.context() as patch:
        if not IN_GUEST:
            patch.setenv("HAIRPIND", str(CHECKS / "hairpind"))
            patch.setenv("ASAN_OPTIONS", f"log_path={folder}/report")
            patch.setenv("UBSAN_OPTIONS", f"log_path={folder}/report:print_stacktrace=1")
        yield folder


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
