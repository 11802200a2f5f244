"""What forwarders are given to do, by the name that a scenario uses."""

from .bare import BARE
from .program import PROGRAM
from .router import ROUTER

JOBS = {"router": ROUTER, "bare": BARE, "program": PROGRAM}
