"""Confined execution of model-written steps."""
