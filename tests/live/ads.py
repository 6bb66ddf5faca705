"""Fills the collectors of rigs/systems/collectors.sh with ads, and its schedd with jobs."""

import json
import re

from tests.live.lab import JOB_USER
from tests.waiting import wait_for

POOL, FIRST, SECOND = "ce.lab.test", "ce.lab.test:9701", "ce.lab.test:9702"
# On the lab's loopback, where nothing listens.
REFUSING = "ce.lab.test:9709"
# A site's setting for current bindings that must authenticate to daemons as old as the lab's.
OLDER_DAEMONS = ["env", "_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING=false"]

# As glideinWMS and the daemons send them, which decides the table that a collector keeps them in.
_COMMANDS = {
    "glideclient": "UPDATE_MASTER_AD",
    "glideclientglobal": "UPDATE_MASTER_AD",
    "glideresource": "UPDATE_AD_GENERIC",
    "Machine": "UPDATE_STARTD_AD",
    "HAD": "UPDATE_HAD_AD",
}
_ADVERTISE = """
import json, sys, classad2, htcondor2
ads = [classad2.ClassAd(ad) for ad in json.load(sys.stdin)]
htcondor2.Collector(sys.argv[1]).advertise(ads, sys.argv[2], True)
"""


def advertise(lab, pool, my_type, ads):
    """Returns when the collector has them all. Their names must be new to it."""

    def count():
        ads_of_type = ["-any", "-const", f'MyType == "{my_type}"']
        return lab.run("condor_status", "-pool", pool, *ads_of_type, "-af", "MyType").count("\n")

    expected = count() + len(ads)
    whole = [{"MyType": my_type, "MyAddress": "<127.0.0.1:9709>", **ad} for ad in ads]
    lab.run(
        *OLDER_DAEMONS,
        "python",
        "-c",
        _ADVERTISE,
        pool,
        _COMMANDS[my_type],
        input=json.dumps(whole),
    )
    wait_for(lambda: count() == expected, 120, "the collector to store the ads", every=0.1)


def entry(name, group="main", *, match="True", job="True", factory="True", start="True", **more):
    """A glideresource ad."""
    return {
        "Name": f"{name}@v3@factory@vo.{group}",
        "GlideFactoryName": f"{name}@v3@factory",
        "GlideGroupName": group,
        "GLIDEIN_In_Downtime": "False",
        "GlideClientMatchingGlideinCondorExpr": match,
        "GlideClientConstraintJobCondorExpr": job,
        "GlideClientMatchingInternalPythonExpr": factory,
        "GlideClientConstraintFactoryCondorExpr": start,
        **more,
    }


def submit(lab, lines, count=1, user=JOB_USER):
    """The new cluster's id."""
    description = f"executable = /bin/sleep\narguments = 3600\n{lines}\nqueue {count}\n"
    return lab.run("condor_submit", "-terse", "-", user=user, input=description).split(".")[0]


def fails_in_one_line(lab, *argv, status=1):
    """The line. The limit is a bound for failure: without a deadline the bindings take 60 s."""
    done = lab.attempt(*argv, timeout=19)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done
    return done.stderr


def cells(text):
    return [re.split(r"  +", line) for line in text.splitlines()]
