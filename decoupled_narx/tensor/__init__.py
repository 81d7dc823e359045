"""Derivative tensors, their canonical polyadic decomposition (CPD), and `decouple`."""
