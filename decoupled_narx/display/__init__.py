"""A model for people to read: text, LaTeX, notebook HTML and SymPy."""
