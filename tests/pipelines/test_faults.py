import random

from testbed.faults import disturbed, kill_compaction, undisturbed
from testbed.rig import all_rows


def test_kills_restarts_and_failing_requests_change_no_row(tmp_path):
    """On a real Dask cluster. `python -m benchmarks.faults` is the long version."""
    workspace, done_after_kills, _ = disturbed(tmp_path / "rough", problems=56, kills=2)
    assert done_after_kills[-1] < 56
    assert all_rows(workspace) == all_rows(undisturbed(tmp_path / "calm", problems=56))
    assert not list(workspace.glob("launches/*/plan"))


def test_killed_compactions_change_no_row(mined, mined_copy):
    rng, kills = random.Random(0), 0
    while kill_compaction(mined_copy, rng):
        kills += 1
        assert all_rows(mined_copy) == all_rows(mined)
    assert kills >= 2
    assert len(list(mined_copy.glob("nodes/*/*"))) == 1
    assert all_rows(mined_copy) == all_rows(mined)
