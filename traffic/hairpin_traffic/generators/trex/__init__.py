"""TRex, by its JSON-RPC. Its own Python client would replace this process's Scapy and ZeroMQ."""
