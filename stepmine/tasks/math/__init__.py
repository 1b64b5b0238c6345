"""Answer comparison: text is parsed into a small tree and compared by value, never executed.

notation -> tokens -> parser -> readings    what a text may mean
compare -> scalars, regions, relations, ... whether two meanings are the same
asked -> as_asked                           what the question adds to that
service -> pool -> worker -> judge          the cache and the killable processes around that
task                                        what the search sees of it
"""

from stepmine.tasks.math.readings import gold_fault
from stepmine.tasks.math.service import open_grader

__all__ = ["GRADER_VERSION", "gold_fault", "open_grader"]

GRADER_VERSION = "5"
"""Recorded in manifests. Raise it with any release in which a verdict may change."""
