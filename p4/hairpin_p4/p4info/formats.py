"""The files in which p4c writes P4Info."""

from pathlib import Path

from google.protobuf import json_format, text_format

from ..errors import HairpinError
from ..protobufs import Message

_HEADING = "# proto-file: p4/config/v1/p4info.proto\n# proto-message: p4.config.v1.P4Info\n\n"


def serialise(p4info: Message, file: str | Path) -> bytes:
    """What a file of this name holds, as with p4c's --p4runtime-files. Nothing is written."""
    match Path(file).suffix:
        case ".txtpb" | ".txt":
            return f"{_HEADING}{text_format.MessageToString(p4info, as_utf8=False)}".encode()
        case ".json":
            return f"{json_format.MessageToJson(p4info, indent=1)}\n".encode()
        case ".bin":
            return bytes(p4info.SerializeToString(deterministic=True))
    raise HairpinError(f"{file}: the name of a P4Info file ends in .txtpb, .txt, .json or .bin")
