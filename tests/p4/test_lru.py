import os
import random
import struct
import time

import pytest
from support.cpus import on_two_cpus, race, run_batch
from support.programs import program, v1model

from hairpin_control import library
from hairpin_p4.driver import lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.toolchain import Form, Toolchain

LOOKUP, UPDATE, REMOVE, EXPIRING = range(4)
FIELDS = "bit<8> command; bit<8> hit; bit<136> key; bit<72> high; bit<16> low;"
TYPES = "\n#include <lru.p4>\nstruct value_t { bit<72> high; bit<16> low; }"
STORE = """
    value_t value = { hdr.h.high, hdr.h.low };
    if (hdr.h.command == 1) store.update(hdr.h.key, value);
    if (hdr.h.command == 2) store.remove(hdr.h.key);
    if (hdr.h.command == 3) store.update(hdr.h.key, value, (bit<32>)value.low);
    if (hdr.h.command == 0) {
        hdr.h.hit = store.lookup(hdr.h.key, value) ? 8w1 : 0;
        hdr.h.high = value.high;
        hdr.h.low = value.low;
    }"""
# What a CPU may hold back of the kernel's free elements.
SLACK = 128 * os.cpu_count()


def store(size=1024 + SLACK, key="bit<136>"):
    table = f"LruTable<{key}, value_t>({size}) store;"
    return program(
        STORE.replace("(hdr.h.key", f"(({key})hdr.h.key"), fields=FIELDS, top=TYPES, locals=table
    )


def request(command, key, value=0):
    return bytes([command, 0]) + key.to_bytes(17) + value.to_bytes(11) + bytes(30)


def answer(packet):
    value = int.from_bytes(packet[19:30])
    assert packet[1] or not value
    return value if packet[1] else None


def find(loaded, key):
    return answer(loaded.run(request(LOOKUP, key)).packet)


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    (path := tmp_path_factory.mktemp("lru") / "store.p4").write_text(store())
    with library.load(path) as loaded:
        yield loaded


@pytest.mark.parametrize("variant", ["optimised", "general", "v1model"])
def test_random_calls_do_what_a_dict_does(p4_file, variant):
    text = store()
    if variant == "v1model":
        table = f"LruTable<bit<136>, value_t>({1024 + SLACK}) store;"
        text = v1model(STORE, fields=FIELDS, locals=table).replace("header", TYPES + "\nheader", 1)
    toolchain = Toolchain(form=Form.GENERAL if variant == "general" else Form.OPTIMISED)
    rng, oracle = random.Random(variant), {}
    keys = [0, *(1 << bit for bit in range(136))]
    with library.load(p4_file(text), toolchain) as loaded:
        for _ in range(3000):
            key, value = rng.choice(keys), rng.choice([0, rng.getrandbits(88)])
            if (command := rng.choice([LOOKUP, UPDATE, REMOVE])) == LOOKUP:
                found = answer(loaded.run(request(LOOKUP, key, value)).packet)
                assert found == oracle.get(key)
            else:
                loaded.run(request(command, key, value))
                oracle[key] = value if command == UPDATE else None


def test_it_holds_its_size_and_then_evicts_what_is_not_used(loaded):
    for key in range(1024):
        loaded.run(request(UPDATE, key, key))
    assert [find(loaded, key) for key in range(1024)] == list(range(1024))
    for key in range(1024, last := 8 * (1024 + SLACK)):
        loaded.run(request(UPDATE, key, key))
        assert (find(loaded, key), find(loaded, 7)) == (key, 7)
    assert sum(find(loaded, key) is not None for key in range(last)) <= 1024 + SLACK


def test_lookups_keep_an_entry_from_expiring(loaded):
    timeout_ms, deadline = 300, time.monotonic() + 60
    while True:  # until this process has had its CPU often enough
        assert time.monotonic() < deadline
        times = [time.monotonic()]
        for key in (1, 2):
            loaded.run(request(EXPIRING, key, timeout_ms))
        while times[-1] < times[0] + 0.4:
            time.sleep(0.02)
            found = find(loaded, 1)
            times.append(time.monotonic())
        if max(late - early for early, late in zip(times, times[2:], strict=False)) < 0.25:
            break
    time.sleep(max(times[1] + 0.35 - time.monotonic(), 0))
    assert (found, find(loaded, 2)) == (timeout_ms, None)


def test_a_reader_never_gets_the_value_of_another_key(load):
    """The kernel hands a replaced element straight to the next update, which is of another key."""
    loaded = load(
        program(
            """bit<256> value;
            if (hdr.h.a == 1) {
                store.update(0, 0); store.update(1, ~256w0); store.update(1, ~256w0);
            } else if (store.lookup(0, value)) {
                seen.increment(value == 0 ? 32w0 : 1);
            }""",
            top="\n#include <lru.p4>",
            locals="LruTable<bit<8>, bit<256>>(4096) store; CounterArray(2, false) seen;",
        )
    )
    race(loaded, b"\1" + bytes(59), bytes(60))
    assert (loaded.counter("seen", 0) > 0, loaded.counter("seen", 1)) == (True, 0)


def test_an_atomic_block_loses_no_update(load):
    loaded = load(
        program(
            """bit<32> count;
            @atomic { counts.lookup(0, count); counts.update(0, count + 1); }
            if (hdr.h.a == 1) hdr.h.count = count;""",
            fields="bit<8> a; bit<32> count;",
            top="\n#include <lru.p4>",
            locals="LruTable<bit<8>, bit<32>>(4096) counts;",
        )
    )
    batches = on_two_cpus(*[lambda: run_batch(loaded, bytes(60))] * 2, rounds=3)
    counted = struct.unpack_from(">I", loaded.run(b"\1" + bytes(59)).packet, 1)[0]
    assert counted == 20_000 * sum(batches)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (store(size=0), "the size of C.store must be from 1 to 16,777,216"),
        (store(size=(1 << 24) + 1), "the size of C.store must be from 1 to 16,777,216"),
        (store(key="bit<513>"), "a key of C.store must be a number, or a struct of numbers, of 1"),
        (store().replace("struct value_t", "header value_t"), "a value of C.store must be"),
    ],
    ids=["empty", "huge", "wide", "header"],
)
def test_what_is_refused(p4_file, text, message):
    with pytest.raises(HairpinError, match=message):
        lower_program(p4_file(text))
