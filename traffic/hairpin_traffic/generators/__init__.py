"""What sends the traffic, and counts what comes back."""
