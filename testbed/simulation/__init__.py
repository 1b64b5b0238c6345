"""A simulated policy whose every step is known to be right or wrong. It is not a model."""
