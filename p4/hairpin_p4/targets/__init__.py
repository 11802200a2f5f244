"""Fits a lowered pipeline to where it runs: the host, or a Netronome card in front of the host.

The card is a cache of the host. It finishes only drops and packets that go back out of their
port; at anything else it passes the packet up untouched, and the host starts from the beginning.
"""
