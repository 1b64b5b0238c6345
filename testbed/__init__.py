"""Simulated policies and worlds, and the rigs around them, which tests and benchmarks share."""
