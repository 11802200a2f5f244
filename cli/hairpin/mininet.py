"""Hairpin's switch for Mininet. A script that imports it runs under `hairpin bmv2`."""

from hairpin_control.bmv2.mininet import HairpinSwitch

__all__ = ["HairpinSwitch"]
