"""Gives mn the switch `hairpin`: mn --custom custom.py --switch hairpin,program=FILE.p4"""

from hairpin.mininet import HairpinSwitch

switches = {"hairpin": HairpinSwitch}
