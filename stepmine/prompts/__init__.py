"""The text a policy sees and writes: markers, templates and step parsing."""
