from testbed.faults import disturbed, undisturbed
from testbed.rig import all_rows


def test_kills_restarts_and_failing_requests_change_no_row(tmp_path):
    """On a real Dask cluster. `python -m benchmarks.faults` is the long version."""
    workspace, done_after_kills = disturbed(tmp_path / "rough", problems=56, kills=2)
    assert done_after_kills[-1] < 56
    assert all_rows(workspace) == all_rows(undisturbed(tmp_path / "calm", problems=56))
    assert not list(workspace.glob("launches/*/plan"))
