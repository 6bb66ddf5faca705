"""One pass over a real schedd, beside ARC 6's scanner and ARC 7's on the same jobs."""

from benchmarks.condor_pool import condor_pool
from benchmarks.measure import cost, cpu_row, without_sleep
from tests.live.lab import LAB_HOME

TRACKED = 20_000
TIMES_LESS = {0: 4, 100: 35, 1000: 100}


def rows():
    with condor_pool("condor-bench", max(TIMES_LESS)) as pool:
        stock = _stock_command(pool)
        for ended, times_less in TIMES_LESS.items():
            pool.track(TRACKED, ended)
            work = f"HTCondor: a pass, {TRACKED:,} tracked and {ended:,} ended; ARC 6"
            yield cpu_row(work, *_both(pool, stock, stock_runs=1 if ended else 5), times_less)
    with condor_pool("condor-bench", 100, layout=7) as pool:
        config = pool.jobs.site.config
        config.write_text(config.read_text().replace("/srv/bin", "/usr/bin"))
        stock = _stock_command(pool, "chroot", LAB_HOME / "trixie")
        pool.track(5000, 100)
        work = "HTCondor: a pass, 5,000 tracked and 100 ended; ARC 7"
        yield cpu_row(work, *_both(pool, stock, stock_runs=1), 200)


def _stock_command(pool, *in_its_root):
    """ARC's scanner reads only the runtime form of the configuration."""
    root, runtime = pool.jobs.root, "/srv/runtime.cfg"
    parser = "/usr/lib/arc/arcconfig-parser"
    pool.lab.run(*in_its_root, parser, "-c", f"{root}/arc.conf", "--save", "-r", runtime)
    scanner = "/usr/share/arc/scan-condor-job", "--config", runtime, f"{root}/control"
    return *in_its_root, *without_sleep(pool.lab), *scanner


def _both(pool, stock, stock_runs):
    checks = {"before": pool.restore, "after": pool.check}
    ours = cost(pool.lab, *pool.jobs.scanner, "--once", runs=5, **checks)
    return ours, cost(pool.lab, *stock, runs=stock_runs, **checks)
