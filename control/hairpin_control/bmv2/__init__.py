"""Stand-ins for BMv2's commands, the environment that has them, and a switch for Mininet."""
