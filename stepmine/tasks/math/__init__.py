"""Answer comparison: text is parsed into a small tree and compared by value, never executed.

notation -> tokens -> parser -> readings    what a text may mean
compare -> scalars, regions, relations, ... whether two meanings are the same
service -> pool -> worker -> judge          the cache and the killable processes around that
task                                        what the search sees of it
"""

from stepmine.tasks.math.readings import gold_fault
from stepmine.tasks.math.service import open_grader

__all__ = ["GRADER_VERSION", "gold_fault", "open_grader"]

GRADER_VERSION = "4"
"""Recorded in manifests. Raise it with any release in which a verdict may change."""
