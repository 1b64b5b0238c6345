"""Tasks: what a gold is, what answer a solution gives, and whether that is right.

Grader processes import this package each time that one starts, so it imports nothing.
"""
