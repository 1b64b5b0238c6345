"""Solutions that were written elsewhere: reading them from a file, and making trees of them."""
