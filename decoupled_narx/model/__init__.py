"""Lags plus a static map: the recursion, its sensitivities, the equation and the file."""
