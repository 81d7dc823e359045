"""What a model is worth: scores, residual tests, complexity, uncertainty and linearisation."""
