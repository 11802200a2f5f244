"""The one binding of Hairpin's C libraries, and of libbpf, which they link.

The build takes the declarations from the C headers. abi/declarations.py lists which.
"""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from hairpin_abi.declarations import ffi
from hairpin_p4.tools import own_binary

from .connection import RefusedError

if TYPE_CHECKING:
    import numpy as np

__all__ = ["CData", "checked", "dtype_of", "ffi", "library", "options_of", "text_of"]

# A pointer, an array, a structure or a library. cffi checks their types as it runs.
CData: TypeAlias = Any

Returned = TypeVar("Returned")


@cache
def library(name: str = "hairpin") -> CData:
    return ffi.dlopen(own_binary(f"lib{name}.so"))


def checked(result: Returned) -> Returned:
    """Turns NULL or a negative errno into the library's own message."""
    if result < 0 if isinstance(result, int) else not result:
        cause = library().hp_error_cause()
        raise RefusedError(text_of(library().hp_error()), cause.error, cause.line)
    return result


def text_of(string: CData) -> str:
    return str(ffi.string(string), errors="replace")


def options_of(name: str, **members: object) -> CData:
    """One of libbpf's structures of options, as LIBBPF_OPTS makes it. It keeps no buffer alive."""
    return ffi.new(f"struct {name} *", {"sz": ffi.sizeof(f"struct {name}"), **members})


def dtype_of(name: str, **members: "np.typing.DTypeLike") -> "np.dtype[Any]":
    """NumPy's type for a C type. The `members` of a structure may get others of the same size."""
    import numpy as np

    c_type, size = ffi.typeof(name), ffi.sizeof(name)
    if c_type.kind == "array":
        item = dtype_of(c_type.item.cname)
        return np.dtype((item.base, (c_type.length, *item.shape)))
    if c_type.kind == "primitive":
        kind = "f" if name in ("float", "double") else "i" if int(ffi.cast(name, -1)) < 0 else "u"
        return np.dtype(f"{kind}{size}")
    fields = dict(c_type.fields)
    formats = {member: dtype_of(field.type.cname) for member, field in fields.items()}
    for member, other in members.items():
        assert np.dtype(other).itemsize == formats[member].itemsize
        formats[member] = np.dtype(other)
    return np.dtype(
        {
            "names": list(fields),
            "formats": list(formats.values()),
            "offsets": [field.offset for field in fields.values()],
            "itemsize": size,
        }
    )
