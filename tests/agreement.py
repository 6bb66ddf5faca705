"""`explain`, `status` and `--dry-run` must tell what the pass then does."""

from collections import Counter


def assert_agreement(ask, scan, jobs):
    """`ask` runs an arcscan command with --json, and `scan` makes a pass.

    Returns the state of each of the jobs, which are all that are tracked, and its result.
    """
    had_result = {job.id for job in jobs if job.result}
    explained = {job.id: ask("explain", job.id) for job in jobs}
    status, dry_run = ask("status"), ask("scan", "--dry-run")
    scan()
    written = {job.id: job.result for job in jobs if job.result and job.id not in had_result}
    assert {each["grid_id"]: each["lrms_done"] for each in dry_run["results"]} == written
    foreseen = {name: each["result"] for name, each in explained.items() if each["result"]}
    assert {name: each["line"] for name, each in foreseen.items() if not each["written"]} == written
    states = {name: each["batch_state"] for name, each in explained.items()}
    assert all(states[name] == "ended" for name in written)
    counts = {state: count for state, count in status["jobs"].items() if count}
    assert counts == dry_run["jobs"] == Counter(states.values())
    return {job.id: (states[job.id], job.result) for job in jobs}
