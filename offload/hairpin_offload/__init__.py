"""What needs another kernel than the machine's own: for now, the virtual machine that runs one."""
