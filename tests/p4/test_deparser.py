"""Editing in place, against an oracle that copies every header out and writes it back."""

import random

import pytest
from support.programs import program

COUNT = 5
SIZES = [2, 3, 4, 7, 14, 20]


def random_edit(rng, sizes):
    """Return a statement, and a function that does the same to {index: bytes}."""
    one, other = rng.randrange(COUNT), rng.randrange(COUNT)
    first, value = rng.randrange(256), rng.getrandbits(8 * sizes[one] - 8)

    def remove(headers):
        headers.pop(one, None)

    def add(headers):
        headers[one] = bytes([first]) + value.to_bytes(sizes[one] - 1)

    def copy_byte(headers):
        if one in headers and other in headers:
            headers[one] = headers[other][-1:] + headers[one][1:]

    def copy_header(headers):
        headers[one] = headers.get(other)
        if headers[one] is None:
            del headers[one]

    both = f"hdr.h{one}.isValid() && hdr.h{other}.isValid()"
    edits = [
        (f"hdr.h{one}.setInvalid();", remove),
        (f"hdr.h{one} = {{ {first}, {value} }};", add),
        (f"if ({both}) hdr.h{one}.first = hdr.h{other}.rest[7:0];", copy_byte),
    ]
    if sizes[one] == sizes[other]:
        edits.append((f"hdr.h{one} = hdr.h{other};", copy_header))
    return rng.choice(edits)


@pytest.mark.parametrize("seed", range(30))
def test_random_pushes_pops_and_edits(seed, load):
    """The first byte says which headers follow, and the second which edits to make."""
    rng = random.Random(seed)
    sizes = rng.choices(rng.sample(SIZES, 3), k=COUNT)
    edits = [random_edit(rng, sizes) for _ in range(rng.randint(1, 5))]
    order = rng.choice([list(range(COUNT)), rng.choices(range(COUNT), k=COUNT)])
    states = "".join(
        f"state at{n} {{ transition select(hdr.h.a[{n}:{n}]) {{ 1: take{n}; _: at{n + 1}; }} }}"
        f"state take{n} {{ packet.extract(hdr.h{n}); transition at{n + 1}; }}"
        for n in range(COUNT)
    )
    loaded = load(
        program(
            "\n".join(
                f"if (hdr.h.b[{n}:{n}] == 1) {{ {text} }}" for n, (text, _) in enumerate(edits)
            ),
            fields="bit<8> a; bit<8> b;",
            top="".join(f"header s{n} {{ bit<8> first; bit<{8 * n - 8}> rest; }}" for n in SIZES),
            headers="h_t h;" + "".join(f"s{size} h{n};" for n, size in enumerate(sizes)),
            parser=f"state start {{ packet.extract(hdr.h); transition at0; }} {states}"
            f"state at{COUNT} {{ transition accept; }}",
            deparser="packet.emit(hdr.h);" + "".join(f"packet.emit(hdr.h{n});" for n in order),
        )
    )

    for present in range(1 << COUNT):
        for chosen in range(1 << len(edits)):
            headers = {n: rng.randbytes(sizes[n]) for n in range(COUNT) if present >> n & 1}
            start, payload = bytes([present, chosen]), rng.randbytes(rng.randrange(4))
            result = loaded.run(start + b"".join(headers.values()) + payload)
            for n, (_, edit) in enumerate(edits):
                if chosen >> n & 1:
                    edit(headers)
            assert result.packet == start + b"".join(headers.get(n, b"") for n in order) + payload


def test_more_shapes_than_are_told_apart(load):
    count = 10
    states = "".join(
        f"state at{n} {{ transition select(hdr.h.a[{n}:{n}]) {{ 1: take{n}; _: at{n + 1}; }} }}"
        f"state take{n} {{ packet.extract(hdr.h{n}); transition at{n + 1}; }}"
        for n in range(count)
    )
    loaded = load(
        program(
            "hdr.h9.x = hdr.h9.x + 1; hdr.h3.setInvalid();",
            fields="bit<16> a;",
            top="header b_t { bit<8> x; }",
            headers="h_t h;" + "".join(f"b_t h{n};" for n in range(count)),
            parser=f"state start {{ packet.extract(hdr.h); transition at0; }} {states}"
            f"state at{count} {{ transition accept; }}",
        )
    )
    for present in range(1 << count):
        taken = [n for n in range(count) if present >> n & 1]
        expected = bytes(n + (n == 9) for n in taken if n != 3)
        start = present.to_bytes(2)
        assert loaded.run(start + bytes(taken) + b"!").packet == start + expected + b"!"
