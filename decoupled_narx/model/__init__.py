"""What a model is: its definition, coverage, stability, equilibria and file."""
