"""One file for each kind of run: its `plan` for the driver, and its `process` for workers."""
