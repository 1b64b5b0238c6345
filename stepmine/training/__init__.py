"""Training the policy and the PPM with TRL. Only the trainer's own process imports torch."""
