"""The operations that the network is written in, and their backends."""
