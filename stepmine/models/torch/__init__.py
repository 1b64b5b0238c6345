"""The `torch` back end: a small serving engine around transformers' own model code."""
