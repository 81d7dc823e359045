"""Recordings in files and data frames.

Text and workbooks become a `Grid` of cells, in which `layout` finds the header and the samples.
Every format then becomes a `Table` of columns. `records` picks from it, `time_column` reads its
time, and `timing` or `resampling` puts the samples on an even grid.
"""
