"""One pass over a real Grid Engine, beside ARC's own scanner on the same state."""

import time

from benchmarks.measure import Row, cost, cpu_row, without_sleep
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.site import Site
from tests.waiting import wait_for

TRACKED, ENDED, RECORDS, RECORDS_A_DAY = 2000, 50, 200_000, 10_000
ARGUMENTS = "--config", "/srv/runtime.cfg", "/srv/control"
DIAG = "nodename=ce.lab.test\nWallTime=1.00s\nexitcode=0\n"


def rows():
    with Lab("bench-sge", "sge", "none") as lab:
        accounting = lab.outside("/srv/sge/default/common/accounting")
        site = Site(lab.state, "sge", owner=JOB_UID, seen_as="/srv")
        a_day_ago = time.time() - 86400

        def add(number):
            return site.add(f"bench{number:0>7}", number, diag=DIAG, accepted_at=a_day_ago)

        def records():
            lines = accounting.read_text().splitlines() if accounting.exists() else []
            return [line for line in lines if line[0] != "#"]

        # First, as the stock scanner would take job 12 to be there as long as job 123 is.
        for number in _submit(lab, TRACKED - ENDED, "-h"):
            add(number)
        numbers = _submit(lab, ENDED)
        wait_for(lambda: len(records()) == ENDED, 120, "the jobs to end", every=0.5)
        newest = records()
        lab.run("/usr/lib/arc/arcconfig-parser", "--save", "-r", "/srv/runtime.cfg")
        ended = []

        def restore():
            ended[:] = map(add, numbers)
            for job in ended:
                job.path("lrms_done").unlink(missing_ok=True)

        def check():
            assert [job.result for job in ended] == ["0"] * ENDED
            assert all("lrmsendtime" in job.usage for job in ended)
            assert len(list(site.control.glob("*.lrms_done"))) == ENDED

        def ours():
            command = "scan-sge-job", "--once", *ARGUMENTS
            return cost(lab, *command, runs=7, before=restore, after=check)

        _write(accounting, RECORDS, newest)
        stock = *without_sleep(lab), "/usr/share/arc/scan-sge-job.stock", *ARGUMENTS
        stock_cost = cost(lab, *stock, before=restore, after=check)
        young = ours()
        work = f"Grid Engine: {TRACKED:,} tracked, {ENDED} ended, {RECORDS:,} records"
        yield cpu_row(work, young, stock_cost, 40)

        # The dearest case: a record that has not come is looked for back to the job's acceptance.
        missing = add(4_000_000)
        young_missing = ours()
        _write(accounting, 10 * RECORDS, newest)
        old_missing = ours()
        missing.set_state("FINISHING")
        yield _growth_row("", ours(), young)
        yield _growth_row(", and a day-old job with no record", old_missing, young_missing)
        accounting.unlink()


def _growth_row(more, old, young):
    return Row(
        f"Grid Engine: the same with {10 * RECORDS:,} records{more}",
        f"{old.cpu_s:.2f} s of CPU",
        f"{young.cpu_s:.2f} s with {RECORDS:,}",
        "at most 1.25x",
        old.cpu_s <= 1.25 * young.cpu_s,
    )


def _submit(lab, count, *options):
    # Not through Debian's wrapper script, which takes longer than qsub.
    qsub = f"/usr/lib/gridengine/qsub -terse -b y -j y -o /dev/null {' '.join(options)} true"
    script = f"for _ in $(seq {count}); do {qsub}; done"
    return lab.run("sh", "-ec", script, user=JOB_USER).split()


def _write(path, count, newest):
    """The real records, after copies of one of them that go back in time."""
    fields = newest[0].split(":")
    before, after = ":".join(fields[:5]), ":".join(fields[11:])
    with path.open("w") as file:
        for age in range(count - len(newest), 0, -1):
            at = int(fields[8]) - age * 86400 // RECORDS_A_DAY
            file.write(f"{before}:{9_999_999 - age}:sge:0:{at}:{at}:{at}:{after}\n")
        file.writelines(f"{line}\n" for line in newest)
