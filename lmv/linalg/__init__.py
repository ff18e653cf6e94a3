"""Gram matrices as operators with their factors, the cache, and the memory guard."""
