"""P4Runtime's protobuf messages, from the definitions that p4/descriptors.py put in the wheel.

They have a pool of their own, so a program may import the package p4runtime beside them.
"""

from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .files import installed

Message = Any

_POOL = descriptor_pool.DescriptorPool()


def _packages() -> dict[str, SimpleNamespace]:
    definitions = installed("p4runtime.binpb").read_bytes()
    packages: dict[str, SimpleNamespace] = {}
    for file in descriptor_pb2.FileDescriptorSet.FromString(definitions).file:
        _POOL.Add(file)
        members = vars(packages.setdefault(file.package, SimpleNamespace()))
        for name, descriptor in _POOL.FindFileByName(file.name).message_types_by_name.items():
            members[name] = message_factory.GetMessageClass(descriptor)
        members |= {value.name: value.number for enum in file.enum_type for value in enum.value}
    return packages


_PACKAGES = _packages()

config = _PACKAGES["p4.config.v1"]
"""p4info.proto and p4types.proto, as in `config.P4Info`."""
runtime = _PACKAGES["p4.v1"]
"""p4runtime.proto and p4data.proto, as in `runtime.WriteRequest`."""
Status = _PACKAGES["google.rpc"].Status
