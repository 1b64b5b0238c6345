"""Answer comparison."""
