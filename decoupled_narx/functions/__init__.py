"""Static maps with exact derivatives: the coupled polynomial and the decoupled function."""
