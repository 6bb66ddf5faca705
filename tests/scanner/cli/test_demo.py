import os
import subprocess
import sys
from pathlib import Path

import psutil


def test_the_demo_shows_each_result_and_leaves_nothing_behind(tmp_path):
    shown = subprocess.run(
        [Path(sys.executable).with_name("arcscan"), "demo"],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    rows = {line.split()[0]: line for line in shown.stdout.splitlines() if line}
    assert rows["succeeds"].endswith(" 0")
    assert rows["fails"].endswith("3 Job failed with exit code 3")
    assert "271 job killed: wall" in rows["overruns"]
    assert rows["crashes"].endswith("-1 Job died unexpectedly")
    assert rows["runs"].endswith("(none yet)")
    assert rows["success"].split()[1:3] == ["node1", "26"]
    assert rows["Black"].startswith("Black hole  node2 failed 25 of its last 25")
    assert "LRMSExitcode=271" in rows and not shown.stderr
    assert not list(tmp_path.iterdir())
    assert not [p for p in psutil.process_iter(["cwd"]) if str(tmp_path) in (p.info["cwd"] or "")]
