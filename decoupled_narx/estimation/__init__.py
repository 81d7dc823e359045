"""The entry points from records to a model: `identify`, `refine` and `fit_coupled`."""
