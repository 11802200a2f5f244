"""What forwarders are given to do, by the name that a scenario uses."""

from .balancer import BALANCER
from .bare import BARE
from .filter import FILTER
from .gateway import GATEWAY
from .nat import NAT
from .program import PROGRAM
from .router import ROUTER
from .user_space import USER_SPACE

WORKLOADS = {
    "router": ROUTER,
    "bare": BARE,
    "program": PROGRAM,
    "filter": FILTER,
    "balancer": BALANCER,
    "nat": NAT,
    "gateway": GATEWAY,
    **USER_SPACE,
}
