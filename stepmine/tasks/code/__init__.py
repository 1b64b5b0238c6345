"""The task `code`: Python programs, graded by hidden tests."""
