"""Choosing an answer without the gold, and measuring how often the choice is right."""
