"""Labs to send packets through, and the measurements that are taken in them."""
