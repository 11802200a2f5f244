"""Writes P4Runtime's published protobuf definitions as a FileDescriptorSet, for the wheel.

The package p4runtime has them, but its generated code runs only on protobuf's pure-Python
implementation, which is far too slow for a server. The descriptors work on any.
"""

import sys
from pathlib import Path

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import FileDescriptor
from p4.v1 import p4runtime_pb2


def with_dependencies(file: FileDescriptor) -> dict[str, bytes]:
    """Each file by its name, after those that it imports."""
    files: dict[str, bytes] = {}
    for dependency in file.dependencies:
        files |= with_dependencies(dependency)
    return files | {file.name: file.serialized_pb}


definitions = descriptor_pb2.FileDescriptorSet()
for serialized in with_dependencies(p4runtime_pb2.DESCRIPTOR).values():
    definitions.file.add().ParseFromString(serialized)
Path(sys.argv[1]).write_bytes(definitions.SerializeToString())
