"""From records to a model: the coupled fit, refinement and the structure search."""
