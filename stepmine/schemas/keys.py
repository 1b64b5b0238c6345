"""The columns by which the rows of all result tables are found."""

import pyarrow as pa

from stepmine.schemas.columns import column

ROUND = column("round", pa.int32(), "The round, from the partition `round=N`.")
RUN = column("run", pa.string(), "The run that made the row; `round-N` for a round's own data.")
PROBLEM = column("problem_id", pa.string(), "The problem, as in `problems`.")
TREE = column("tree", pa.int32(), "Which of the problem's trees, from 0.")
LEAF = column("leaf_id", pa.int32(), "The node where it ends.")
