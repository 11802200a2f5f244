"""Python's side of hairpind: its socket, and its library for programs that are under test."""
