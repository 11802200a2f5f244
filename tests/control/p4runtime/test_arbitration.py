"""By section 5 of the specification."""

from pathlib import Path

from support.commands import eventually
from support.p4runtime import DEVICE, fails

from hairpin_control.p4runtime.errors import Code
from hairpin_control.p4runtime.service import MOST_STREAMS


def heard(notice):
    election = notice.election_id.high << 64 | notice.election_id.low
    return Code(notice.status.code).name, election if notice.HasField("election_id") else None


def test_the_highest_id_ever_seen_is_the_primary(connect):
    standby, low, high = connect(), connect(), connect()
    assert heard(standby.arbitrate(None, "takeover")) == ("NOT_FOUND", None)
    notice = low.arbitrate(0, "takeover")
    assert (heard(notice), notice.role.name, notice.device_id) == (("OK", 0), "takeover", DEVICE)
    assert heard(standby.receive("arbitration")) == ("ALREADY_EXISTS", 0)
    low.must()

    assert heard(high.arbitrate(1 << 100, "takeover")) == ("OK", 1 << 100)
    for backup in (standby, low):
        assert heard(backup.receive("arbitration")) == ("ALREADY_EXISTS", 1 << 100)
        with fails("PERMISSION_DENIED"):
            backup.write()
        with fails("PERMISSION_DENIED"):
            backup.set_config(None, "COMMIT")

    # A backup's update is news to nobody else.
    assert heard(low.arbitrate(5, "takeover")) == ("ALREADY_EXISTS", 1 << 100)
    high.close()
    for backup in (standby, low):
        assert heard(backup.receive("arbitration")) == ("NOT_FOUND", 1 << 100)
    low.identity = high.identity
    with fails("PERMISSION_DENIED"):
        low.write()
    assert heard(low.arbitrate(1 << 100, "takeover")) == ("OK", 1 << 100)
    assert heard(low.arbitrate(6, "takeover")) == ("NOT_FOUND", 1 << 100)


def test_roles_have_primaries_of_their_own(connect):
    one, other = connect(), connect()
    assert heard(one.arbitrate(9, "one")) == heard(other.arbitrate(9, "other")) == ("OK", 9)
    one.must()
    other.must()
    one.identity["role"] = "unknown"
    with fails("NOT_FOUND", "role"):
        one.write()


def test_a_wrong_update_ends_the_stream(connect):
    holder = connect()
    holder.arbitrate(3, "wrong")
    with fails("INVALID_ARGUMENT", "another controller"):
        connect().arbitrate(3, "wrong")
    with fails("NOT_FOUND", "this is device 7"):
        connect().arbitrate(4, "wrong", device_id=8)
    configured = connect()
    configured.open()
    configured.send(arbitration={"device_id": DEVICE, "role": {"name": "wrong", "config": {}}})
    with fails("INVALID_ARGUMENT", "config"):
        configured.receive()
    for change in ({"role": "another"}, {"role": "wrong", "device_id": 8}):
        fickle = connect()
        fickle.arbitrate(None, "wrong")
        with fails("FAILED_PRECONDITION"):
            fickle.arbitrate(None, **change)
    holder.must()


def test_calls_name_the_device(connect):
    controller = connect()
    for method in (
        "Write",
        "SetForwardingPipelineConfig",
        "GetForwardingPipelineConfig",
        "Capabilities",
    ):
        with fails("NOT_FOUND"):
            controller.call(method, device_id=8)
    with fails("NOT_FOUND"):
        list(controller.call("Read", device_id=8))
    assert controller.call("Capabilities").p4runtime_api_version == "1.4.1"


def test_streams_are_limited_and_leave_room_for_calls(connect):
    with fails("RESOURCE_EXHAUSTED", "streams"):
        for _ in range(MOST_STREAMS + 1):
            connect().arbitrate(None, "crowd")
    assert connect().config().p4info.tables


def test_streams_that_end_leave_no_descriptor_open(switch, connect):
    descriptors = Path(f"/proc/{switch.status()['p4runtime']['pid']}/fd")
    (controller := connect()).config()
    before = len(list(descriptors.iterdir()))
    for _ in range(40):
        controller.open()
        with fails("NOT_FOUND"):
            controller.arbitrate(1, device_id=8)
        controller.hang_up()
    eventually(lambda: len(list(descriptors.iterdir())) <= before)
