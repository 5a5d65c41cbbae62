"""Tensor layers, the stable blocks made of them, and whole networks."""
