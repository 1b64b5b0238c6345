"""Tasks: what a gold is, what answer a solution gives, and whether that is right."""

from stepmine.plugins import Seam
from stepmine.schemas.protocols import Task

MATH = "math"
TASKS = Seam[Task]("task.name", Task, {MATH: "stepmine.tasks.math.task:Math"})
