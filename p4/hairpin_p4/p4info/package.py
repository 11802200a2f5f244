"""What P4Info says of a program as a whole, from the annotations of its main."""

from ..check import tree, types
from ..check.annotated import Annotation
from ..protobufs import Message
from ..source import ProgramError
from .annotations import document

_ARCHITECTURES = {"V1Switch": "v1model", "xdp": "xdp_model", "ebpfFilter": "ebpf_model"}
_TEXTS = ("name", "version", "organization", "contact", "url", "arch")


def describe_package(pkg_info: Message, main: tree.Instance) -> None:
    """As in p4c, a key that P4Info has no field for is ignored."""
    pkg_info.arch = _ARCHITECTURES[str(types.unspecialise(main.value.type)[0])]
    document(pkg_info, main.annotations, ["pkginfo", "platform_property"])
    if texts := main.annotations.get("pkginfo"):
        _set_texts(pkg_info, texts)
    if limits := main.annotations.get("platform_property"):
        _set_limits(pkg_info.platform_properties, limits)


def _set_texts(pkg_info: Message, annotation: Annotation) -> None:
    for key, value in annotation.values:
        if key in _TEXTS:
            if not isinstance(value, str):
                raise ProgramError(annotation.span, f"in @pkginfo, '{key}' is a string")
            setattr(pkg_info, key, value)


def _set_limits(properties: Message, annotation: Annotation) -> None:
    properties.SetInParent()
    for key, value in annotation.values:
        if key and key in properties.DESCRIPTOR.fields_by_name:
            if type(value) is not int or not 0 <= value < 1 << 31:
                message = f"in @platform_property, '{key}' is a number of at most 31 bits"
                raise ProgramError(annotation.span, message)
            setattr(properties, key, value)
