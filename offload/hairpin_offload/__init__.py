"""Offload without a card: the check, the cache study, and a virtual card in a virtual machine."""
