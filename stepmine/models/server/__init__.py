"""The `server` back end: OpenAI-compatible completions endpoints."""
