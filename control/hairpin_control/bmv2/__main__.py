"""Runs the stand-in that the first argument names."""

import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from hairpin_p4.errors import CompileError, HairpinError

from .stand_ins import STAND_INS


def main(name: str, *arguments: str) -> int:
    # Scripts end a switch by its name, with pkill or killall.
    Path("/proc/self/comm").write_text(name)
    # The users of PyPI's p4runtime export this. It would make a server many times slower.
    os.environ.pop("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", None)
    logging.basicConfig(format="%(message)s")
    try:
        return int(import_module(STAND_INS[name], __package__).main(name, list(arguments)))
    except HairpinError as error:
        print(error if isinstance(error, CompileError) else f"{name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as under head
        os._exit(128 + signal.SIGPIPE)


sys.exit(main(*sys.argv[1:]))
