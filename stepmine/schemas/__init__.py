"""Records, Arrow schemas, the job spec and the protocols that every other layer shares."""
