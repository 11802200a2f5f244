"""p4.tmp.P4DeviceConfig, in which older controllers, and the tutorials', wrap a device config."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from hairpin_p4.protobufs import Message

_Field = descriptor_pb2.FieldDescriptorProto
_FIELDS = [
    _Field(name="reassign", number=1, type=_Field.TYPE_BOOL, label=_Field.LABEL_OPTIONAL),
    _Field(name="device_data", number=3, type=_Field.TYPE_BYTES, label=_Field.LABEL_OPTIONAL),
]
_FILE = descriptor_pb2.FileDescriptorProto(
    name="p4/tmp/p4config.proto",
    package="p4.tmp",
    syntax="proto3",
    message_type=[descriptor_pb2.DescriptorProto(name="P4DeviceConfig", field=_FIELDS)],
)
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(_FILE)

P4DeviceConfig: Message = message_factory.GetMessageClass(
    _POOL.FindMessageTypeByName("p4.tmp.P4DeviceConfig")
)


def unwrap(device_config: bytes) -> bytes:
    """One that is not wrapped is returned as it is."""
    try:
        return bytes(P4DeviceConfig.FromString(device_config).device_data) or device_config
    except DecodeError:
        return device_config
