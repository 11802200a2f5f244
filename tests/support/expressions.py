"""Random P4 expressions, each with a Python function that gives its value."""

import operator

WIDTHS = [1, 3, 7, 8, 9, 12, 16, 24, 31, 32, 33, 48, 63, 64, 65, 100, 128, 200]
PLAIN = {"+": operator.add, "-": operator.sub, "*": operator.mul}
PLAIN |= {"&": operator.and_, "|": operator.or_, "^": operator.xor}
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARISONS |= {">": operator.gt, ">=": operator.ge}


def signed(value, width):
    return value - (value >> (width - 1) << width)


def edgy(rng, width):
    edges = [0, 1, 2**width - 1, 2 ** (width - 1), 2 ** (width - 1) - 1, rng.randrange(width + 2)]
    return rng.choice([*edges, *(rng.getrandbits(width) for _ in range(4))]) % 2**width


class Generator:
    """Each method returns P4 text, and a function from the fields' values to its value."""

    def __init__(self, rng, widths, for_card=False):
        self.rng, self.widths, self.for_card = rng, widths, for_card

    def expression(self, width, depth):
        kinds = [self.plain, self.plain, self.unary, self.shift, self.saturating, self.choice]
        kinds += [self.concatenation, self.slice, self.sign_extension]
        kinds += [self.division] if width <= (32 if self.for_card else 64) else []
        text, evaluate = (self.rng.choice(kinds) if depth else self.leaf)(width, depth - 1)
        return f"({text})", lambda fields: evaluate(fields) % 2**width

    def leaf(self, width, _depth):
        if self.rng.random() < 0.2:
            value = edgy(self.rng, width)
            return f"{width}w{value}", lambda _: value
        field = self.rng.randrange(len(self.widths))
        return f"(bit<{width}>)hdr.h.f{field}", lambda fields: fields[field]

    def pair(self, width, depth):
        return *self.expression(width, depth), *self.expression(width, depth)

    def plain(self, width, depth):
        left, a, right, b = self.pair(width, depth)
        symbol = self.rng.choice([each for each in PLAIN if each != "*" or width <= 128])
        return f"{left} {symbol} {right}", lambda f: PLAIN[symbol](a(f), b(f))

    def division(self, width, depth):
        left, a, right, b = self.pair(width, depth)
        if self.for_card:
            divisor = edgy(self.rng, width)
            right, b = f"{width}w{divisor}", lambda _: divisor
        symbol, divide = self.rng.choice([("/", operator.floordiv), ("%", operator.mod)])
        return f"{left} {symbol} ({right} | 1)", lambda f: divide(a(f), b(f) | 1)

    def unary(self, width, depth):
        text, a = self.expression(width, depth)
        symbol, apply = self.rng.choice([("~", operator.invert), ("-", operator.neg)])
        return f"{symbol}{text}", lambda f: apply(a(f))

    def shift(self, width, depth):
        text, a = self.expression(width, depth)
        count, n = self.expression(self.rng.choice([3, 7, 9]), 0)
        return self.rng.choice(
            [
                (f"{text} << {count}", lambda f: a(f) << n(f)),
                (f"{text} >> {count}", lambda f: a(f) >> n(f)),
                (
                    f"(bit<{width}>)((int<{width}>){text} >> {count})",
                    lambda f: signed(a(f), width) >> n(f),
                ),
            ]
        )

    def saturating(self, width, depth):
        left, a, right, b = self.pair(width, depth)
        symbol = self.rng.choice("+-")
        if self.rng.random() < 0.5:
            return f"{left} |{symbol}| {right}", lambda f: max(
                0, min(PLAIN[symbol](a(f), b(f)), 2**width - 1)
            )
        half = 2 ** (width - 1)
        text = f"(bit<{width}>)((int<{width}>){left} |{symbol}| (int<{width}>){right})"
        return text, lambda f: max(
            -half, min(PLAIN[symbol](signed(a(f), width), signed(b(f), width)), half - 1)
        )

    def condition(self, depth):
        width = self.rng.choice(WIDTHS)
        left, a, right, b = self.pair(width, depth)
        symbol, compare = self.rng.choice(list(COMPARISONS.items()))
        if self.rng.random() < 0.5:
            return f"{left} {symbol} {right}", lambda f: compare(a(f), b(f))
        text = f"(int<{width}>){left} {symbol} (int<{width}>){right}"
        return text, lambda f: compare(signed(a(f), width), signed(b(f), width))

    def choice(self, width, depth):
        (one, p), (other, q) = self.condition(depth), self.condition(0)
        then, a, otherwise, b = self.pair(width, depth)
        symbol, combine = self.rng.choice([("&&", all), ("||", any)])
        text = f"{one} {symbol} !({other}) ? {then} : {otherwise}"
        return text, lambda f: a(f) if combine([p(f), not q(f)]) else b(f)

    def concatenation(self, width, depth):
        if width == 1:
            text, p = self.condition(depth)
            return f"(bit<1>)({text})", p
        low = self.rng.randrange(1, width)
        (left, a), (right, b) = self.expression(width - low, depth), self.expression(low, depth)
        return f"{left} ++ {right}", lambda f: a(f) << low | b(f)

    def slice(self, width, depth):
        whole = self.rng.choice([each for each in WIDTHS if each >= width])
        low = self.rng.randrange(whole - width + 1)
        text, a = self.expression(whole, depth)
        return f"{text}[{low + width - 1}:{low}]", lambda f: a(f) >> low

    def sign_extension(self, width, depth):
        narrow = self.rng.randint(1, width)
        text, a = self.expression(narrow, depth)
        return f"(bit<{width}>)(int<{width}>)(int<{narrow}>){text}", lambda f: signed(a(f), narrow)


def pack(values, widths):
    number = 0
    for value, width in zip(values, widths, strict=True):
        number = number << width | value
    return number.to_bytes(sum(widths) // 8)
