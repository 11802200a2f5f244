"""Has p4c rewrite a program into the simpler P4 that its own back ends are given."""

import re
from pathlib import Path

from .. import clang
from ..files import installed
from ..source import SIMPLIFIED, Source
from ..toolchain import Toolchain
from .running import run_p4c

# These would add tables that the program does not have, or undo what Hairpin does better.
_SKIPPED = "SynthesizeActions,MoveActionsToTables,EliminateSwitch,P4::FlattenHeaderUnion"

# The name of a table, action or instance. p4c gives it whole, which a leading dot must say.
_OWN_NAME = re.compile(r'^ *(?:@\w+(?:\([^()]*\))? )*@name\("(?!\.)', re.MULTILINE)


def simplify(path: Path, toolchain: Toolchain) -> Source:
    options = ["--excludeMidendPasses", _SKIPPED, "--top4", "MidEndLast", "--dump", "."]
    with run_p4c("p4test", options, path, toolchain) as folder:
        (dump,) = folder.glob("*MidEndLast*.p4")
        text = _OWN_NAME.sub(r"\g<0>.", dump.read_text(encoding="utf-8", errors="replace"))
        if "extern void to_stack(" in text:
            # p4c has turned the reasons into numbers, and the counters go by their names.
            declarations = installed("include/hairpin.p4").read_text()
            text += "".join(re.findall(r"enum bit<8> reason_t \{.*?\}", declarations, re.DOTALL))
        dump.write_text(text, encoding="utf-8")
        simplified = clang.preprocess(dump).text
        return Source(simplified.replace(f'"{dump}"', SIMPLIFIED))
