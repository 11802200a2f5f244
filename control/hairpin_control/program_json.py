"""A device config inside JSON, where BMv2's users expect the file that p4c writes.

Their scripts parse that file before they send it to a switch, so it cannot be bare P4.
"""

import json

from hairpin_p4.errors import HairpinError

_MEMBER = "preprocessed_p4"


def wrap(device_config: str) -> str:
    return json.dumps({_MEMBER: device_config.splitlines(keepends=True)}, indent=1) + "\n"


def unwrap(text: str) -> str:
    """The preprocessed P4 in what `wrap` made. Bare P4 is returned as it is."""
    if not text.lstrip("\ufeff \t\r\n").startswith("{"):
        return text
    try:
        document = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise HairpinError(f"the program is neither P4 nor JSON: {error}") from None
    lines = document.get(_MEMBER)
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise HairpinError(
            "this JSON holds no P4, and Hairpin cannot run BMv2's own: "
            "compile the program again, under hairpin bmv2"
        )
    return "".join(lines)
