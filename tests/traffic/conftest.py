import pytest

from hairpin_traffic.namespaces import End, connect, temporary_namespaces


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
