"""One pass over OpenPBS's recorded output, beside ARC's scanner in its qstat mode."""

import re

from benchmarks.measure import cost, cpu_row, without_sleep
from tests.backends.pbs.replay import ACCEPTED_AT, DATA
from tests.live.lab import JOB_UID, JOB_USER, Lab
from tests.site import Site

TRACKED, ENDED = 3000, 50
DIAG = "nodename=node01\nWallTime=1.0s\nKernelTime=0.0s\nUserTime=0.0s\nexitcode=0\n"
QSTAT = """#!/bin/sh
case $1 in
--version) echo 'pbs_version = 23.06.06' ;;
*) exec cat "/srv/pbs/answer$1" ;;
esac
"""


def rows():
    numbers = range(10_000, 10_000 + TRACKED)
    # Any lab has ARC's scripts; this one starts no batch system.
    with Lab("pbs-bench", "fork", "none", SCANNER="stock") as lab:
        _record(lab.outside("/srv/pbs"), ended=numbers[:ENDED], running=numbers[ENDED:])
        site = Site(lab.state / "site", "pbspro", owner=JOB_UID, seen_as="/srv/site")
        options = "pbs_bin_path = /srv/pbs\npbs_log_path = /srv/pbs/no_logs\n[arex]"
        site.config.write_text(site.config.read_text().replace("[arex]", options))
        ended = []

        def add(number, diag=""):
            local_id = f"{number}.pbs-server"
            return site.add(f"benchjob{number}", local_id, diag=diag, accepted_at=ACCEPTED_AT)

        def restore():
            ended[:] = (add(number, DIAG) for number in numbers[:ENDED])
            for job in ended:
                job.path("lrms_done").unlink(missing_ok=True)

        def check():
            assert [job.result.split()[0] for job in ended] == ["0"] * ENDED
            assert len(list(site.control.glob("*.lrms_done"))) == ENDED

        def check_usage_too():
            check()
            assert all("lrmsendtime" in job.usage for job in ended)

        for number in numbers[ENDED:]:
            add(number)
        # ARC's scanner reads only the runtime form of the configuration, so both get that.
        runtime = "/srv/runtime.cfg"
        lab.run("/usr/lib/arc/arcconfig-parser", "-c/srv/site/arc.conf", "--save", "-r", runtime)
        arguments = "--config", runtime, "/srv/site/control"
        command = "arcscan", "scan", "--once", *arguments
        ours = cost(lab, *command, runs=5, before=restore, after=check_usage_too)
        stock_command = *without_sleep(lab), "/usr/share/arc/scan-pbspro-job", *arguments
        stock = cost(lab, *stock_command, before=restore, after=check)
        work = f"PBS, replayed: a pass, {TRACKED:,} tracked and {ENDED} ended"
        yield cpu_row(work, ours, stock, 100)


def _record(directory, ended, running):
    """Copies of the recorded running job, 22, and of the one that succeeded, 6."""
    directory.mkdir()
    (directory / "qstat").write_text(QSTAT)
    (directory / "qstat").chmod(0o755)
    for option in "-a", "-w":
        text = (DATA / f"openpbs/live.qstat{option}.txt").read_text()
        row = re.search(r"^22(\..*\n)", text, re.M)[1]
        header = text[: text.index("17.pbs-server")]
        rows = "".join(f"{number}{row}" for number in running)
        (directory / f"answer{option}").write_text(header + rows)
    history = (DATA / "openpbs/final.qstat-xfw.txt").read_text().replace("grid@", f"{JOB_USER}@")
    record = re.search(r"^Job Id: 6(\..*?\n\n)", history, re.M | re.S)[1]
    (directory / "answer-x").write_text(
        "".join(f"Job Id: {n}{record}".replace("jobexit0", f"benchjob{n}") for n in ended)
    )
