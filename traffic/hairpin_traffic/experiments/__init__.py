"""The kinds of experiment, by the name that a scenario uses."""

from .connections import NEW_CONNECTIONS
from .convergence import CONVERGENCE
from .entry_load import ENTRY_LOAD
from .flame import FLAME
from .hashes import HASHES
from .lookup import EXACT_LOOKUP, LPM_LOOKUP, TERNARY_LOOKUP
from .loss import LOSS
from .p4runtime import P4RUNTIME
from .rate import RATE
from .rule_change import RULE_CHANGE
from .start_up import START_UP
from .switch_chain import SWITCH_CHAIN
from .transactions import TRANSACTIONS
from .under_load import CPU, LATENCY, SHARE
from .virtual_card import VIRTUAL_CARD

KINDS = {
    "rate": RATE,
    "loss": LOSS,
    "cpu": CPU,
    "latency": LATENCY,
    "share": SHARE,
    "transactions": TRANSACTIONS,
    "new-connections": NEW_CONNECTIONS,
    "flame": FLAME,
    "convergence": CONVERGENCE,
    "start-up": START_UP,
    "entry-load": ENTRY_LOAD,
    "exact-lookup": EXACT_LOOKUP,
    "lpm-lookup": LPM_LOOKUP,
    "ternary-lookup": TERNARY_LOOKUP,
    "rule-change": RULE_CHANGE,
    "hashes": HASHES,
    "p4runtime": P4RUNTIME,
    "switch-chain": SWITCH_CHAIN,
    "virtual-card": VIRTUAL_CARD,
}
