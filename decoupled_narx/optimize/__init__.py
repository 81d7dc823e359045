"""The one Levenberg–Marquardt solver and the normal equations that it takes."""
