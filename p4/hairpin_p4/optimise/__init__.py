"""Optimising: IR to IR that works on the packet in place, in words that the machine has."""

from dataclasses import replace

from ..ir.statements import Pipeline, Statement
from . import specialise
from .bounds import merge_bounds_checks
from .byte_order import keep_network_order
from .dead_code import remove_dead_code
from .pointers import share_pointers
from .propagate import propagate
from .wide import split_wide_values


def optimise(pipeline: Pipeline, *, for_speed: bool = False) -> Pipeline:
    """Or else for size, which is what a card lacks."""
    body, replica = (
        _optimise(each, pipeline, for_speed) for each in (pipeline.body, pipeline.replica)
    )
    return replace(pipeline, body=body, replica=replica)


def _optimise(body: list[Statement], pipeline: Pipeline, for_speed: bool) -> list[Statement]:
    # First, as it moves operands out of && and ?:, which is unsafe once they read the packet.
    body = split_wide_values(replace(pipeline, body=body))
    if for_speed:
        body = specialise.copy_by_headers(body, pipeline.names)
    body, companions = propagate(body, pipeline.names)
    body = remove_dead_code(body)
    body = merge_bounds_checks(body)
    body = keep_network_order(body, pipeline.names)
    return share_pointers(body, companions, pipeline.names)
