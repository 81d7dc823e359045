"""Measurements of accuracy, size and speed. Run them with ``python -m benchmarks``."""
