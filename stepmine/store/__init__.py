"""The workspace on disk or in object storage: immutable files and their commit records."""
