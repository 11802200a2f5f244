"""From a ForwardingPipelineConfig to a program for the daemon, and back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_daemon.build import Build
from hairpin_p4.protobufs import Message, config, runtime

from .. import program_json
from . import legacy

# Of the file in the first line marker.
_NAME = re.compile(rb'\s*#\s*\d+\s+"(?:[^"\n]*/)?(\w[\w-]{0,63})')


def source_of(pipeline: Message) -> bytes:
    """The preprocessed P4 in its device config. The compiler refuses whatever is not that."""
    text = legacy.unwrap(pipeline.p4_device_config).decode(errors="surrogateescape")
    return program_json.unwrap(text).encode(errors="surrogatepass")


@contextmanager
def as_file(source: bytes) -> Iterator[Path]:
    """A file that the compiler takes as a device config."""
    name = found[1].decode() if (found := _NAME.match(source)) else "program"
    with TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.p4i")
        file.write_bytes(source)
        yield file


def p4info_of(build: Build) -> Message:
    assert build.p4info is not None
    return config.P4Info.FromString(bytes.fromhex(build.p4info))


def config_of(build: Build) -> Message:
    """For a program that `hairpin up` has given."""
    assert build.device_config is not None
    source = build.device_config.encode()
    return runtime.ForwardingPipelineConfig(p4info=p4info_of(build), p4_device_config=source)
