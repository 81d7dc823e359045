"""Choosing whatever the user left open, by free-run error on held-out data."""
