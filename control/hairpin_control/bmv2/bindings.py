"""Writes the Python package `p4`, which controllers import, as today's protoc would.

PyPI's p4runtime has it too, but lacks `p4.tmp`, and works only on a protobuf that is old or slow.
"""

from pathlib import PurePosixPath

from google.protobuf.descriptor import FileDescriptor, ServiceDescriptor

from hairpin_p4.protobufs import runtime

from ..p4runtime.legacy import P4DeviceConfig

_MESSAGES = """\
from google.protobuf import descriptor_pool
from google.protobuf.internal import builder

{imports}

DESCRIPTOR = descriptor_pool.Default().AddSerializedFile({serialized!r})
builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""

_STUB = """\
import {module} as messages


class {service}Stub:
    def __init__(self, channel):
"""

_CALL = """\
        self.{method} = channel.{arity}(
            "/{service}/{method}",
            request_serializer=messages.{request}.SerializeToString,
            response_deserializer=messages.{response}.FromString,
        )
"""


def python_modules() -> dict[str, str]:
    """The text of each file, by its path."""
    files: dict[str, str] = {}
    for message in (runtime.WriteRequest, P4DeviceConfig):
        files |= _modules_of(message.DESCRIPTOR.file)
    packages = {folder for name in files for folder in PurePosixPath(name).parents[:-1]}
    return {f"{folder}/__init__.py": "" for folder in sorted(packages)} | files


def _modules_of(file: FileDescriptor) -> dict[str, str]:
    """Of a .proto file, and of those that it imports from P4Runtime."""
    stem, files = file.name.removesuffix(".proto"), dict[str, str]()
    for dependency in file.dependencies:
        if dependency.name.startswith("p4/"):
            files |= _modules_of(dependency)
    imports = "\n".join(f"import {_module(dependency)}" for dependency in file.dependencies)
    files[f"{stem}_pb2.py"] = _MESSAGES.format(imports=imports, serialized=file.serialized_pb)
    for service in file.services_by_name.values():
        files[f"{stem}_pb2_grpc.py"] = _stub(service)
    return files


def _stub(service: ServiceDescriptor) -> str:
    arities = {False: "unary", True: "stream"}
    calls = (
        _CALL.format(
            service=service.full_name,
            method=method.name,
            arity=f"{arities[method.client_streaming]}_{arities[method.server_streaming]}",
            request=method.input_type.name,
            response=method.output_type.name,
        )
        for method in service.methods
    )
    return _STUB.format(module=_module(service.file), service=service.name) + "".join(calls)


def _module(file: FileDescriptor) -> str:
    return f"{file.name.removesuffix('.proto').replace('/', '.')}_pb2"
