"""Maps from which training can start: linear, coupled, decomposed and greedy ones."""
