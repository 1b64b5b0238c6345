"""All Beam code, and the worker that it hosts."""
