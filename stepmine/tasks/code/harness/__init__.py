"""Scripts for the sandbox. They are sent as text, and import the standard library alone."""
