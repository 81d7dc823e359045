"""From one structure and a start to one trained map: objective, priors, shooting, pruning."""
