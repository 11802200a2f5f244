from contextlib import ExitStack, closing
from itertools import count

import pytest
from support.p4runtime import cabled_switch

_ELECTION_IDS = count(1 << 64)


@pytest.fixture(scope="package")
def switch(sanitizer_logs, tmp_path_factory):
    """It runs everything.p4."""
    with cabled_switch(tmp_path_factory.mktemp("p4rt")) as cabled:
        cabled.up()
        yield cabled


@pytest.fixture
def connect(switch):
    with ExitStack() as cleanup:
        yield lambda: cleanup.enter_context(closing(switch.controller()))


@pytest.fixture
def next_election_id():
    return lambda: next(_ELECTION_IDS)


@pytest.fixture(scope="package")
def everything(switch):
    """The config that the switch has started with."""
    with closing(switch.controller()) as controller:
        return controller.config()


@pytest.fixture
def primary(connect, next_election_id, everything):
    """Of the switch, with all of its state cleared."""
    controller = connect()
    assert controller.arbitrate(next_election_id()).status.code == 0
    controller.set_config(everything)
    return controller
