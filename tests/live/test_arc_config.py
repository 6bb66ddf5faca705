"""Odd files that ARC accepts give the same settings in its parser and in ours."""

import json
from functools import cache

import pytest

from tests.live.lab import Lab

PARSER = "/usr/lib/arc/arcconfig-parser"
PLAIN = """\
[common]
hostname = ce.lab.test
[authgroup:lab]
subject = /O=Lab/CN=alice
[mapping]
map_to_user = lab grid01:grid01
[lrms]
lrms = fork grid
defaultmemory = 200
[arex]
controldir = /srv/control
sessiondir = /srv/session
[infosys]
[infosys/glue2]
[infosys/cluster]
[queue:grid]
"""


def with_lrms(lines):
    return PLAIN.replace("[arex]\n", f"{lines}\n[arex]\n")


FILES = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom-before-a-comment": "\ufeff# Our CE\n" + PLAIN,
    "blanks": PLAIN.replace("\n", " \t\n\n  ").replace(" = ", "\t=\t").rstrip(),
    "no-break-spaces": PLAIN.replace(" = ", "\xa0=\xa0"),
    "signs-in-a-value": with_lrms('condor_requirements = A == "[b]" ; c # d \\\nnodename = é'),
    "lines-that-are-no-options": with_lrms("set by hand\ndefault memory = 5\n#lrms = sge"),
    "option-before-any-block": "controldir = /elsewhere\n" + PLAIN,
    "block-opened-again": "[arex]\nhelperlog = /srv/log/dropped\n" + PLAIN,
    "same-names-in-other-blocks": PLAIN + "[custom:x]\nlrms = sge\ncontroldir = /elsewhere\n",
    "comment-after-a-header": PLAIN + "[lrms] # again\ndefaultmemory = 700\n",
    "memory-of-queues": PLAIN + "defaultmemory = 300\n[queue: big ]\ndefaultmemory = 4000\n",
    "memory-with-a-unit": PLAIN.replace("= 200", "= 2G"),
    "defaults": PLAIN.replace("controldir = /srv/control\n", ""),
    "substitutions": with_lrms("condor_config = /$VAR{[common]hostname}$VAR{gnu_time}")
    .replace("= 200", "= $EVAL{2 * 1024}")
    .replace("/srv/control", "/srv/$EXEC{echo control}"),
}
OURS = """
import json, sys
from scanner.arc.config import read_arc_config
c = read_arc_config(sys.argv[1])
print(json.dumps([c.lrms, c.lrms_name, c.control_dir, c.helper_log, c.default_memory_mb]))
"""


@pytest.fixture(scope="module", params=["7", "6"])
def lab(request):
    with Lab("arc-config", "fork", request.param) as lab:
        yield lab


@pytest.fixture
def path(lab, tmp_path):
    lab.outside(f"/srv/{tmp_path.name}").mkdir()
    return f"/srv/{tmp_path.name}/arc.conf"


def by_arc(lab, path):
    return json.loads(lab.run(PARSER, "--config", path, "--export", "json"))


@cache
def lrms_defaults(lab):
    lab.outside("/srv/empty.conf").write_text("[common]\nhostname = ce.lab.test\n[lrms]\n")
    return by_arc(lab, "/srv/empty.conf")["lrms"]


def same_settings(lab, path):
    """Compares arc.conf and A-REX's runtime copy. Returns the [lrms] options."""
    verified = lab.attempt("arcctl", "--config", path, "config", "verify")
    assert verified.returncode == 0, verified.stderr
    lab.run(PARSER, "--config", path, "--save", "--runconfig", f"{path}.run")
    blocks = by_arc(lab, path)
    memory = {
        name.removeprefix("lrms").removeprefix("queue:"): int(text) if text.isdigit() else 0
        for name, options in blocks.items()
        if (text := options.get("defaultmemory"))
    }
    arex = blocks["arex"]
    rest = [blocks["lrms"]["lrms"].split()[0], arex["controldir"], arex["helperlog"], memory]
    assert json.loads(lab.run("python", "-c", OURS, f"{path}.run")) == [blocks["lrms"], *rest]
    ours, *our_rest = json.loads(lab.run("python", "-c", OURS, path))
    assert our_rest == rest
    assert {**lrms_defaults(lab), **ours} == blocks["lrms"]
    return ours


@pytest.mark.parametrize("name", FILES)
def test_an_odd_file(lab, path, name):
    lab.outside(path).write_bytes(FILES[name].encode())
    same_settings(lab, path)


def test_both_refuse_quotes(lab, path):
    lab.outside(path).write_text(PLAIN.replace("= 200", '= "200"'))
    for argv in ("arcctl", "--config", path, "config", "verify"), ("python", "-c", OURS, path):
        refused = lab.attempt(*argv)
        assert refused.returncode and "in quotes" in refused.stderr


@pytest.mark.parametrize("lab", ["7"], indirect=True)  # ARC 6.17 has no such directory
def test_arc_conf_d(lab, path):
    lab.outside(path).write_text(PLAIN)
    for name, text in {
        "10-a.conf": "[lrms]\ncondor_rank = 1\n[queue:grid]\ndefaultmemory = 900\n",
        "20-b.conf": "nodename = /before/any/block\n[arex]\nhelperlog = /srv/log/other\n",
        "below/.c.conf": "[lrms]\ncondor_config = second\n",
        "10-a.conf~": "[lrms]\nsge_root = /backup\n",
        "10-a.conf.rpmsave": "[lrms]\nsge_root = /backup\n",
    }.items():
        file = lab.outside(f"{path}.d/{name}")
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    assert same_settings(lab, path)["condor_config"] == "second"
