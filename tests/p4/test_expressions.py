"""Seeded random expressions, on fields of any width and alignment, against Python's integers."""

import random

import pytest
from support.expressions import WIDTHS, Generator, edgy, pack
from support.programs import program


@pytest.mark.parametrize("seed", range(40))
def test_random_assignments_agree_with_python(seed, load):
    rng = random.Random(seed)
    widths = rng.choices(WIDTHS, k=5)
    widths.append(-sum(widths) % 8 or 8)
    generator = Generator(rng, widths)
    targets = rng.choices(range(len(widths)), k=3)
    steps = [
        (target, *generator.expression(widths[target], rng.randint(0, 2))) for target in targets
    ]
    loaded = load(
        program(
            "\n".join(f"hdr.h.f{target} = {text};" for target, text, _ in steps),
            fields=" ".join(f"bit<{width}> f{at};" for at, width in enumerate(widths)),
        )
    )

    for _ in range(100):
        fields = [edgy(rng, width) for width in widths]
        result = loaded.run(pack(fields, widths) + b"payload")
        for target, _, evaluate in steps:
            fields[target] = evaluate(fields)
        assert result.packet == pack(fields, widths) + b"payload"
