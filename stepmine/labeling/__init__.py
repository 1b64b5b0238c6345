"""From a finished tree to rows: trajectories, their flags, and preference pairs."""
