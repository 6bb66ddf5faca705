"""The commands of the README and of operating.md, as they are written, on a CE that runs stock."""

import re
import subprocess

from tests.live.commands import result_kept
from tests.live.lab import LAB_HOME, Lab
from tests.live.overlays import overlaid
from tests.live.releases import CHECKOUT, copy_of_the_tree, example, run
from tests.live.upgrade import end_stock_scanner, our_scanner
from tests.waiting import wait_for

# Those that .ci/run and the packages' tests run, and the product's bare name.
ELSEWHERE = {"make demo", "make test", "make deb", "make rpm", "arcscan"}
# A lab reaches no package index, and its own PATH has another arcscan.
ROOTS_SHELL = [
    *("env", "--chdir=/srv/tree", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"),
    *("PIP_NO_INDEX=1", "PIP_FIND_LINKS=/srv/wheels", "sh", "-c"),
]
CTRL_C_SOON = "timeout --foreground --preserve-status --signal=INT 10"


def commands_in(page):
    text = (CHECKOUT / page).read_text()
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S))
    inline = re.findall(r"`((?:arcscan|curl|make)(?: [^`]+)?)`", text)
    prompted = re.findall(r"^\$ (.*)", text, re.M)
    return {line.partition("#")[0].strip() for line in [*blocks.splitlines(), *inline, *prompted]}


class Administrator:
    def __init__(self, lab):
        self.lab, self.typed = lab, set()

    def types(self, command, status=0, under=""):
        self.typed.add(command)
        line = f"{under} {command}"
        done = self.lab.attempt(*ROOTS_SHELL, line, timeout=300, stdin=subprocess.DEVNULL)
        print("$", command, done.stdout + done.stderr, sep="\n")
        assert done.returncode == status
        return done.stdout + done.stderr


def test_every_command_works_as_it_is_written():
    more = {"CONDOR_EXTRA": "SCHEDD_CLUSTER_INITIAL_VALUE = 12", "AREX_EXTRA": "wakeupperiod = 5"}
    with overlaid(Lab("manual", SCANNER="stock", **more)) as lab:
        tree = copy_of_the_tree(lab.state)
        download = LAB_HOME / "product/bin/pip", "download", "--dest", lab.outside("/srv/wheels")
        run(*download, "setuptools", "wheel", tree)
        admin = Administrator(lab)
        tries_it(admin, lab)
        switches(admin, lab)
        runs_it_without_arex(admin, lab)
    assert admin.typed == (commands_in("README.md") | commands_in("docs/operating.md")) - ELSEWHERE


def tries_it(admin, lab):
    before = lab.arcsub("exit 2")
    admin.types("python3 -m venv /opt/arcscan")
    admin.types("/opt/arcscan/bin/pip install .")
    admin.types("ln -s /opt/arcscan/bin/arcscan /usr/local/bin/")
    assert "LRMS error: (2)" in before.finish()
    failed = re.findall(r"^FAIL +(\w+)", admin.types("arcscan doctor", status=1), re.M)
    assert failed == ["installed", "running"]
    for command in "arcscan compare", "arcscan compare --since 1d":
        assert "1 job" in admin.types(command)
    assert "1 job" in admin.types("arcscan compare --watch", under=CTRL_C_SOON)
    admin.types("arcscan scan --dry-run")


def switches(admin, lab):
    lab.run("tee", "/etc/arcscan.conf", input=example("operating.md", "Monitoring"))
    assert "A-REX needs no restart" in admin.types("arcscan install")
    end_stock_scanner(lab)
    result_kept(lab, lab.arcsub("exit 3"))
    admin.types("arcscan doctor")
    assert "OK" in admin.types("arcscan doctor --nagios")
    for command in "arcscan explain 13", "arcscan status", "arcscan results --failed --since 6h":
        assert "Job failed with exit code" in admin.types(command)
    assert re.search(r"exit_code +ce", admin.types("arcscan results --by cause host"))
    assert "ce" in admin.types("arcscan nodes")
    assert "\narcscan_backend_up 1" in admin.types("curl -s http://127.0.0.1:9740/metrics")


def runs_it_without_arex(admin, lab):
    admin.types("arcscan install --systemd")
    lab.run("systemd-analyze", "verify", "arcscan.service")
    admin.types("arcscan scan --daemon --pidfile /run/arcscan.pid")
    lab.run("sh", "-c", "kill $(cat /run/arcscan.pid)")
    admin.types("arcscan uninstall")
    wait_for(lambda: not our_scanner(lab), 60, "our scanner to exit", every=0.5)
