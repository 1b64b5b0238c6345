"""Reading problem sets."""
