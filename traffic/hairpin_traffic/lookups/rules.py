"""Lists of rules over the five-tuple, flows that fall inside them, and the right answers.

Every match kind is such a list, in which the first match wins. An exact entry is a rule that fixes
every field, and an LPM table is its prefixes from the longest to the shortest.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hairpin_daemon.binding import dtype_of
from hairpin_p4.errors import HairpinError

ADDRESSES = ("source", "destination")
PORTS = ("source_port", "destination_port")
MAX_PORT, MAX_PROTOCOL, MAX_ADDRESS = 0xFFFF, 0xFF, 0xFFFFFFFF
MISS = 0
"""Any other answer is the number of a rule, from 1."""

RULE = dtype_of("struct lookup_rule")
FLOW = dtype_of(
    "struct driver_flow", **dict.fromkeys(ADDRESSES, ">u4"), **dict.fromkeys(PORTS, ">u2")
)

Rules: TypeAlias = NDArray[np.void]
Flows: TypeAlias = NDArray[np.void]
Answers: TypeAlias = NDArray[np.uint32]

_SEED = 1


class Rule(NamedTuple):
    """The members of a RULE. The addresses' masks are prefixes. A default matches anything."""

    source: int = 0
    source_mask: int = 0
    destination: int = 0
    destination_mask: int = 0
    source_port_low: int = 0
    source_port_high: int = MAX_PORT
    destination_port_low: int = 0
    destination_port_high: int = MAX_PORT
    protocol: int = 0
    protocol_mask: int = 0


def rule_array(rules: Iterable[Rule]) -> Rules:
    return np.array(list(rules), RULE)


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules, and the flows that are looked up in them."""

    rules: Rules
    flows: Flows

    @cached_property
    def answers(self) -> Answers:
        return first_matches(self.rules, self.flows)

    def check(self, answers: Answers) -> None:
        """Raise unless every flow has the right answer."""
        if len(wrong := np.flatnonzero(answers != self.answers)):
            first = wrong[0]
            raise HairpinError(
                f"it answered {len(wrong):,} of {len(answers):,} flows wrongly; flow {first} "
                f"matches rule {self.answers[first]}, and got {answers[first]}"
            )


def flows_inside(rules: Rules, count: int) -> Flows:
    """Each is a random point of a random rule, though an earlier rule may match it too."""
    rng = np.random.default_rng(_SEED)
    chosen, flows = rules[rng.integers(len(rules), size=count)], np.zeros(count, FLOW)
    for name in (*ADDRESSES, "protocol"):
        noise = rng.integers(MAX_ADDRESS, size=count, endpoint=True)
        flows[name] = chosen[name] | noise & ~chosen[f"{name}_mask"]
    for name in PORTS:
        flows[name] = rng.integers(chosen[f"{name}_low"], chosen[f"{name}_high"], endpoint=True)
    return flows


def matches(rule: np.void, flows: Flows) -> NDArray[np.bool]:
    found = np.ones(len(flows), bool)
    for name in (*ADDRESSES, "protocol"):
        found &= flows[name] & rule[f"{name}_mask"] == rule[name]
    for name in PORTS:
        found &= (rule[f"{name}_low"] <= flows[name]) & (flows[name] <= rule[f"{name}_high"])
    return found


def first_matches(rules: Rules, flows: Flows) -> Answers:
    """A search of the plain list. A rule is tried only on the flows under one of its prefixes."""
    orders = np.array([np.argsort(flows[name]) for name in ADDRESSES])
    starts, stops = np.empty((2, len(ADDRESSES), len(rules)), np.intp)
    for side, name in enumerate(ADDRESSES):
        addresses = flows[name][orders[side]]
        starts[side] = addresses.searchsorted(rules[name])
        stops[side] = addresses.searchsorted(rules[name] | ~rules[f"{name}_mask"], "right")
    sides, counts = (stops - starts).argmin(axis=0), (stops - starts).min(axis=0)

    answers = np.full(len(flows), MISS, np.uint32)
    for index in np.flatnonzero(counts):
        side = int(sides[index])
        candidates = orders[side, starts[side, index] : stops[side, index]]
        if len(candidates := candidates[answers[candidates] == MISS]):
            answers[candidates[matches(rules[index], flows[candidates])]] = index + 1
    return answers
