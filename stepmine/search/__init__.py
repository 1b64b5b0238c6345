"""Tree search over solution steps. It does no I/O of its own."""
