"""simple_switch_CLI. A client sends each line to the switch's supervisor, which carries it out."""
