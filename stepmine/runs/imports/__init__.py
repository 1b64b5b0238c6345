"""What every import of trees does: take in the problems, grow the trees again, store them."""
