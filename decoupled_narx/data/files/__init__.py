"""Recordings in files and data frames.

Every format becomes a `Table` of columns; `reading` picks from it, and `timing` puts the samples
on an even grid.
"""
