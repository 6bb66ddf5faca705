"""`results` and `accounting` on a large site's store, and what keeping it costs a pass."""

import json
import operator
import os
import re
import sqlite3
import statistics
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.condor_pool import condor_pool
from benchmarks.measure import Row, cost

STORED, DAYS = 2_000_000, 44
TRACKED, ENDED = 20_000, 1000
IN_HISTORY = 200_000
ROUNDS = 11
MOST_MB = 100

_VOS = ["atlas", "cms", "atlas", "lhcb", "alice", "atlas", "dune"]
_AREX_SCHEMA = Path("/usr/share/arc/sql-schema/arex_accounting_db_schema_v1.sql")
_WITHOUT_A_STORE = """
import sys
from scanner.cli.scan import condor
from scanner.service import scanner
scanner.observers_for = lambda *_: []
sys.exit(condor())
"""


def rows():
    with condor_pool("results-bench", ENDED) as pool:
        pool.track(TRACKED, ENDED)
        pool.jobs.scan()
        now = int(time.time())
        _fill_store(pool.lab.outside("/srv/state/history.sqlite"), now)
        results = ["arcscan", "results", *pool.jobs.scanner[1:]]
        yield _finishing(pool)
        yield _a_night(pool, results, now)
        yield _beside_condor_history(pool, results, now)
        yield _memory(pool.lab, results, now)
        yield _accounting(pool, now)


def _finishing(pool):
    """Beside no store at all, and with only ended jobs, so that nothing else hides the cost."""
    pool.track(ENDED, ENDED)
    lab, once = pool.lab, [*pool.jobs.scanner[1:], "--once"]
    with_store = _WITHOUT_A_STORE.replace("scanner.observers_for = lambda *_: []", "")
    checks = {"before": pool.restore, "after": pool.check}
    costs = {script: [] for script in (with_store, _WITHOUT_A_STORE)}
    # In turns, so that a change in the machine's speed falls on both alike.
    for _ in range(ROUNDS):
        for script, each in costs.items():
            each.append(cost(lab, "python", "-c", script, *once, **checks).cpu_s)
    ours, bare = map(statistics.median, costs.values())
    ratio = statistics.median(map(operator.truediv, *costs.values()))
    return Row(
        f"A pass that finishes {ENDED:,} jobs into a store of {STORED:,}",
        f"{ours:.2f} s of CPU, {ratio - 1:.0%} more",
        f"{bare:.2f} s with no store",
        "at most 10% more",
        ratio <= 1.1,
    )


def _a_night(pool, results, now):
    pool.track(TRACKED, 0)
    lab, question = pool.lab, [*results, *_period(now, 12 / 24), "--vo", "atlas", "--by", "cause"]
    jobs = json.loads(lab.run(*question, "--json"))["total"]["jobs"]
    assert abs(jobs - STORED / DAYS / 2 * _VOS.count("atlas") / len(_VOS)) < 5
    asked, passes = [], []
    for _ in range(ROUNDS):
        asked.append(cost(lab, *question).wall_s)
        passes.append(cost(lab, *pool.jobs.scanner, "--once").wall_s)
    asked_s, pass_s = statistics.median(asked), statistics.median(passes)
    return Row(
        f"`results`: a VO's 12 hours by cause, of {STORED:,} results",
        f"{asked_s:.2f} s",
        f"{pass_s:.2f} s for an idle pass over {TRACKED:,} jobs",
        "at most twice",
        asked_s <= 2 * pass_s,
    )


def _beside_condor_history(pool, results, now):
    """Every job in the history is in the period, so neither side can skip any."""
    lab = pool.lab
    period = _period(now, DAYS * IN_HISTORY / STORED)
    question = [*results, *period, "--vo", "atlas", "--by", "exit-code"]
    _write_history(pool, lab.outside("/srv/history"))
    os.sync()
    theirs = (
        """condor_history -file /srv/history -constraint 'x509UserProxyVOName == "atlas"' """
        "-af ExitCode RemoteWallClockTime RemoteUserCpu RequestCpus >/srv/answer"
    )
    other, ours = cost(lab, "sh", "-c", theirs), cost(lab, *question, runs=ROUNDS)
    lab.outside("/srv/history").unlink()
    lines = lab.outside("/srv/answer").read_text().splitlines()
    groups = json.loads(lab.run(*question, "--json"))["groups"]
    assert {each["exit_code"]: each["jobs"] for each in groups} == Counter(
        int(line.split()[0]) for line in lines
    )
    ratio = other.wall_s / ours.wall_s
    return Row(
        f"`results`: a VO's share of {IN_HISTORY:,} jobs by exit code",
        f"{ours.wall_s:.2f} s, {ratio:.0f}x faster",
        f"{other.wall_s:.1f} s for `condor_history`",
        "50x faster",
        ratio >= 50,
    )


def _memory(lab, results, now):
    summed = cost(lab, *results, "--by", "day", "host")
    listed = cost(lab, *results, *_period(now, DAYS * IN_HISTORY / STORED), "--json")
    return Row(
        f"`results`: all {STORED:,} by day and host; {IN_HISTORY:,} as JSON",
        f"{summed.peak_mb:.0f} MB in {summed.wall_s:.1f} s; "
        f"{listed.peak_mb:.0f} MB in {listed.wall_s:.1f} s",
        "",
        f"under {MOST_MB} MB",
        max(summed.peak_mb, listed.peak_mb) < MOST_MB,
    )


def _accounting(pool, now):
    lab = pool.lab
    _fill_accounting(lab, lab.outside(f"{pool.jobs.root}/control/accounting/accounting.db"), now)
    question = ["arcscan", "accounting", *pool.jobs.scanner[1:], "--by", "vo"]
    tenth = [*question, *_period(now, DAYS / 10)]
    answer = json.loads(lab.run(*tenth, "--json"))
    assert abs(answer["total"]["batch"]["jobs"] - STORED / 10) < 5
    assert abs(answer["findings"]["missing"]["jobs"] - STORED / 10_000) < 2
    part, whole = cost(lab, *tenth), cost(lab, *question, *_period(now, DAYS))
    ratio = whole.cpu_s / part.cpu_s
    return Row(
        f"`accounting`: {STORED:,} jobs by VO",
        f"{whole.peak_mb:.0f} MB in {whole.wall_s:.0f} s, {ratio:.1f}x a tenth's CPU time",
        "",
        f"under {MOST_MB} MB; at most 12x",
        whole.peak_mb < MOST_MB and ratio <= 12,
    )


def _fill_accounting(lab, path, now):
    """In ARC 6's own tables, a record for each made-up result but every thousandth."""
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(_AREX_SCHEMA.read_text())
        database.execute("ATTACH ? AS store", [str(lab.outside("/srv/state/history.sqlite"))])
        database.executescript(
            f"""PRAGMA main.journal_mode = OFF; PRAGMA cache_size = -400000;
            INSERT INTO Status VALUES (1, 'completed');
            INSERT INTO WLCGVOs (Name) SELECT DISTINCT vo FROM results;
            INSERT INTO AAR SELECT NULL, grid_id, batch_id, 1, 1, 1,
                (SELECT ID FROM WLCGVOs WHERE WLCGVOs.Name = vo), 1, code, 0, round(dated_at + 5),
                1, cores, 0, 0, wall_s, cpu_s, 0, 0, 0, 0
                FROM results WHERE dated_at < {now - 3600} AND rowid % 1000 ORDER BY dated_at;
            INSERT INTO JobExtraInfo SELECT RecordID, 'benchmark', 'HEPSPEC:12.5' FROM AAR;"""
        )


def _period(now, days):
    """The latest of the made-up results, which end an hour before the real ones."""
    until = now - 3600
    since, until = (
        time.strftime("%FT%TZ", time.gmtime(at)) for at in (until - days * 86400, until)
    )
    return ["--since", since, "--until", until]


def _fill_store(path, now):
    """With copies of a real result. Counting back from the latest, every tenth has failed."""
    vo = "CASE n % {} {} END".format(
        len(_VOS), " ".join(f"WHEN {n} THEN '{name}'" for n, name in enumerate(_VOS))
    )
    ended_at = f"{now - 3600} - (n + 0.5) * {DAYS * 86400 / STORED}"
    varied = {
        **dict.fromkeys(["dated_at", "ended_at", "written_at"], ended_at),
        "grid_id": "hex(randomblob(27))",
        "batch_id": f"'' || ({STORED} - n)",
        "code": "iif(n % 10, 0, 3)",
        "cause": "iif(n % 10, 'success', 'exit_code')",
        "message": "iif(n % 10, '', 'Job failed with exit code 3')",
        "hosts": "printf('node%04d.example.org', n % 997)",
        "vo": vo,
        "fqan": f"'/' || {vo} || '/Role=pilot/Capability=NULL'",
        "subject": "'/DC=org/DC=example/OU=Organic Units/OU=Users/CN=Robot: Production Pilot'",
        "name": "'pilot-' || n",
    }
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("PRAGMA journal_mode = OFF")
        store.execute("PRAGMA cache_size = -400000")
        store.execute("CREATE TEMP TABLE real AS SELECT * FROM results LIMIT 1")
        columns = [each[0] for each in store.execute("SELECT * FROM real").description]
        store.execute(
            f"WITH RECURSIVE back(n) AS (SELECT {STORED - 1} UNION ALL SELECT n - 1 FROM back "
            f"WHERE n) INSERT INTO results SELECT {', '.join(varied.get(c, c) for c in columns)} "
            "FROM back CROSS JOIN real"
        )


def _write_history(pool, path):
    """The same jobs as the latest in the store, as copies of a real record."""
    with open(pool.jobs.history) as history:
        ad, stars, banner = history.read(100_000).partition("\n*** ")
    record = ad + stars + banner.partition("\n")[0] + "\n"
    records = {
        (vo, code): f'x509UserProxyVOName = "{vo}"\n'
        + re.sub(r"(?m)^ExitCode = \d+", f"ExitCode = {code}", record)
        for vo in _VOS
        for code in (0, 3)
    }
    with open(path, "w") as file:
        file.writelines(records[_VOS[n % len(_VOS)], 0 if n % 10 else 3] for n in range(IN_HISTORY))
