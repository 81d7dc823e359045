"""Making a model smaller, step by step, while its error stays within a limit."""
