"""The stages of a pipeline as C, on top of bpf/replication.

They always have the general form. So they cannot use up the budget of the code that XDP runs.
"""

from collections.abc import Iterator

from ..general import generalise
from ..ir.statements import Pipeline
from .general import c_general


def stage_options(pipeline: Pipeline) -> Iterator[str]:
    """They come before all headers."""
    has_groups = any(table.identifier == "hp_multicast" for table in pipeline.tables)
    yield f"#define HP_CARRIED_BYTES {pipeline.carried_bytes}"
    yield f"#define HP_EMITTED_BYTES {pipeline.emitted_bytes}"
    yield f"#define HP_HAS_GROUPS {has_groups:d}"


def c_stages(pipeline: Pipeline, *, use_stack: bool) -> Iterator[str]:
    """It comes last, in place of HP_PROGRAM(pipeline)."""
    yield '#include "replication/stages.h"\n'
    for stage, body in pipeline.stages.items():
        general = generalise(body, pipeline.names, pipeline.span, use_stack=use_stack)
        yield from c_general(f"hp_{stage}_stage", general)
        yield ""
    yield '#include "replication/engine.h"'
