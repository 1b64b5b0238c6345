"""Runs: what each kind does, and how one is planned, identified, launched and mended."""
