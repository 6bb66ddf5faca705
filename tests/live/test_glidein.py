"""The glideinWMS diagnostics against real collectors and a real schedd."""

import json
import re

import pytest

from tests.live.ads import (
    FIRST,
    OLDER_DAEMONS,
    POOL,
    REFUSING,
    SECOND,
    advertise,
    cells,
    entry,
    fails_in_one_line,
    submit,
)
from tests.live.lab import Lab
from tests.waiting import wait_for

SITES = 'not "DESIRED_Sites" in job or glidein["attrs"].get("GLIDEIN_Site") in job["DESIRED_Sites"]'
MEMORY = 'job.get("RequestMemory", 1) <= int(glidein["attrs"]["GLIDEIN_MaxMemMBs"])'
CPUS = 'getGlideinCpusNum(glidein) >= int(job.get("RequestCpus", 1))'
JOB = 'requirements = false\nrequest_memory = 4096\nrequest_cpus = 4\n+DESIRED_Sites = "A,B"'


def client(frontend, group, name, credential=0, **more):
    return {
        "Name": f"{credential}_{name}@v3@factory@{frontend}.{group}",
        "FrontendName": frontend,
        "GroupName": group,
        "ReqGlidein": f"{name}@v3@factory",
        "ReqIdleGlideins": 2,
        "ReqMaxGlideins": 10,
        "GlideinEncParamSecret": "hidden",
        "WebMonitoringURL": f"http://{frontend}.lab.test/monitor",
        **more,
    }


def at_site(site, name, group, **more):
    names = {"GLIDEIN_Site": site, "GLIDEIN_ResourceName": f"Site{site}"}
    return entry(name, group, **names, **more)


def slots(*names_and_states):
    pairs = map(str.split, names_and_states)
    return [{"Name": f"{name}@wn", "State": state, "Cpus": 1} for name, state in pairs]


@pytest.fixture(scope="module")
def lab():
    """FIRST is a factory's collector, POOL a VO's, and FIRST and SECOND an HA pair."""
    # Anybody may read, and a job may state a VOMS attribute without having a proxy.
    settings = "SEC_READ_AUTHENTICATION = OPTIONAL\nSYSTEM_SECURE_JOB_ATTRS = X"
    with Lab("glidein", "collectors", arc="none", CONDOR_EXTRA=settings) as lab:
        collector = "GlideinParamGLIDEIN_Collector"
        clients = [
            client("cms", "main", "e1", 0, **{collector: f"{SECOND}-9705,{REFUSING}"}),
            client("cms", "main", "e1", 1, ReqIdleGlideins=3),
            client("cms", "gpu", "e2", GlideinParamCONDOR_VERSION="23.0.x"),
            client("osg", "main", "e1", **{collector: f"{REFUSING};{POOL}:9618?sock=collector"}),
            client("down", "main", "e1", **{collector: f"{REFUSING}?sock=collector1-40"}),
            client("new\x1b[2J", "main", "e1"),
        ]
        advertise(lab, FIRST, "glideclient", clients)
        groups = [
            {"Name": f"{factory}@{name}.{group}", "FrontendName": name, "GroupName": group}
            | {"GlideinWMSVersion": "glideinWMS 3.10.17"}
            for name, group in [("osg", "main"), ("cms", "main"), ("cms", "gpu")]
            for factory in ("one", "two")
        ]
        advertise(lab, FIRST, "glideclientglobal", groups)

        figures = {
            "GlideFactoryMonitorStatusRunning": 10,
            "GlideFactoryMonitorStatusIdle": "4",
            "GlideFactoryMonitorRequestedIdle": 3,
            "GlideClientMonitorJobsIdleMatching": 2,
            "GlideClientMonitorJobsRunningHere": 1,
            "GlideFactoryMonitorStatusHeld": 7,
        }
        in_list = 'stringListMember(GLIDEIN_Site, DESIRED_Sites, ",") =?= true'
        whole_node = {"GLIDEIN_CPUS": "slot", "GLIDEIN_ESTIMATED_CPUS": 8}
        entries = [
            at_site(
                "A", "a1", "main", match=SITES, start=in_list, GLIDEIN_CMSSite="T2_A", **figures
            ),
            at_site("B", "b1", "main", match=CPUS, **whole_node, **figures),
            at_site(
                "A",
                "a2",
                "no",
                match=f"({SITES}) and {MEMORY}",
                GLIDEIN_MaxMemMBs="2500",
                **figures,
            ),
            at_site("C", "c", "no", match=SITES),
            at_site("D", "d", "no", GLIDEIN_In_Downtime="True", GLIDEIN_Downtime_Comment="upgrade"),
            at_site("E", "e", "no", job="(JobUniverse == 5) && (RequestCpus == 1)"),
            at_site("F", "f", "no", factory='stringListMember(GLIDEIN_Site, "X,Y")'),
            at_site("G", "g", "no", start=in_list),
            at_site("H", "h", "doubt", match='open("/srv/tmp/ran", "w") != None'),
            at_site("I", "i", "doubt", start="HAS_SINGULARITY =?= true"),
        ]
        advertise(lab, POOL, "glideresource", entries)

        pilot = ["slot1@glidein_1 Unclaimed", "slot1_1@glidein_1 Claimed"]
        first = slots(
            *pilot, "slot1_2@glidein_1 Claimed", "glidein_2 Unclaimed", "glidein_3 Claimed"
        )
        advertise(lab, FIRST, "Machine", first)
        advertise(
            lab, SECOND, "Machine", slots(*pilot, "glidein_2 Unclaimed", "glidein_4 Unclaimed")
        )
        wait_for(lambda: lab.run("condor_status", "-schedd", "-af", "Name"), 60, "the schedd's ad")
        yield lab


@pytest.fixture(scope="module")
def job(lab):
    return submit(lab, JOB)


def as_json(lab, *argv):
    return json.loads(lab.run(*argv, "--json"))


def test_requests_adds_up_the_credentials_and_takes_condor_status_flags(lab):
    only_cms = ["-pool", FIRST, "-const", 'FrontendName =?= "cms"']
    shown = lab.run("gfactory_entry_requests", *only_cms)
    assert cells(shown) == [
        ["Name", "Group", "Entry", "PilotsIdle", "PilotsMax", "PilotVersion"],
        ["cms", "gpu", "e2", "2", "10", "23.0.x"],
        ["cms", "main", "e1", "5", "20", "default"],
    ]
    assert lab.run("arcscan", "glidein", "requests", *only_cms) == shown
    (row,) = as_json(lab, "gfactory_entry_requests", *only_cms, "-constraint", 'GroupName == "gpu"')
    assert row["pilots_max"] == 10
    assert "\x1b" not in lab.run("gfactory_entry_requests", "-pool", FIRST)


def test_groups(lab):
    assert cells(
        lab.run("gfactory_frontend_groups", "-pool", FIRST, "-c", 'GroupName == "main"')
    ) == [
        ["Name", "Group", "Version"],
        ["cms", "main", "glideinWMS 3.10.17"],
        ["osg", "main", "glideinWMS 3.10.17"],
    ]


def test_kestrel_config_names_the_configuration(lab):
    config = lab.outside("/srv/condor/config").read_text()
    lab.outside("/srv/kestrel").write_text(f"{config}\nCOLLECTOR_HOST = {FIRST}\n")
    assert as_json(lab, "gfactory_frontend_groups") == []
    assert len(as_json(lab, "env", "KESTREL_CONFIG=/srv/kestrel", "gfactory_frontend_groups")) == 3
    line = fails_in_one_line(lab, "env", "KESTREL_CONFIG=/srv/no", "gwms_site_summary", status=2)
    assert "cannot read /srv/no" in line


def test_frontends_marks_an_unreachable_collector_and_prints_the_rest(lab):
    version = lab.run("condor_version").split()[1]
    of_cms = ["-any", "-const", 'FrontendName == "cms"', "-af", "AuthenticatedIdentity"]
    identity = lab.run("condor_status", "-pool", FIRST, *of_cms).partition("@")[0]
    done = lab.attempt("gfactory_frontend_info", "-p", FIRST)
    assert [row[:4] for row in cells(done.stdout)] == [
        ["Frontend", "Collector", "Identity", "CondorVers"],
        ["cms", SECOND, identity, version],
        ["down", f"{REFUSING}?sock=collector1", identity, "unreachable"],
        ["new?[2J", "-", identity, "-"],
        ["osg", POOL, identity, version],
    ]
    assert cells(done.stdout)[1][4] == "http://cms.lab.test/monitor"
    assert done.returncode == 1 and re.fullmatch(r"arcscan: down: cannot query .*\n", done.stderr)


def test_frontends_filters(lab):
    for words in ["^c.s$"], ["-c", 'FrontendName == "cms"']:
        found = as_json(lab, "gfactory_frontend_info", "-p", FIRST, *words)
        assert [each["frontend"] for each in found] == ["cms"]


def test_frontends_does_not_wait_for_ever_for_a_frozen_collector(lab):
    command = ["gfactory_frontend_info", "-p", FIRST, "cms|osg"]
    with lab.frozen("collector", "9702"):
        done = lab.attempt(*command, "--json", "--timeout", "6", timeout=19)
        unasked = as_json(lab, *command, "--no-contact")
    cms, osg = json.loads(done.stdout)
    assert "gave no answer" in cms["error"] and osg["condor_version"] and done.returncode == 1
    assert unasked[0]["collector"] == f"{SECOND}-9705,{REFUSING}"


def test_frontends_shows_no_credentials_to_a_host_that_an_ad_names(lab):
    lab.call("collector_start", "9703", "SEC_READ_AUTHENTICATION = REQUIRED")
    strict = f"{POOL}:9703"
    named = client("strict", "main", "e1", GlideinParamGLIDEIN_Collector=strict)
    advertise(lab, strict, "glideclient", [named])
    done = lab.attempt(*OLDER_DAEMONS, "gfactory_frontend_info", "-p", strict)
    assert cells(done.stdout)[1][1:4:2] == [strict, "unreachable"]


def test_sites(lab):
    assert cells(lab.run("gwms_site_summary", "-c", "GlideFactoryMonitorStatusRunning > 0")) == [
        [
            "Name",
            "GlideinsRunning",
            "GlideinsIdle",
            "GlideinsRequestedIdle",
            "Pressure",
            "JobsRunning",
            "GlideinsHeld",
        ],
        ["SiteA", "20", "8", "6", "4", "2", "14"],
        ["SiteB", "10", "4", "3", "2", "1", "7"],
    ]
    by_cms = as_json(lab, "gwms_site_summary", "-p", POOL, "-e", "cms", "-g", "^main$")
    assert [(row["name"], row["pressure"]) for row in by_cms] == [(None, 2), ("T2_A", 2)]
    assert len(as_json(lab, "gwms_site_summary", "-e", "entry")) == 10


def test_analyze_lists_the_matches(lab, job):
    shown = lab.run("gwms_analyze_job", "-p", POOL, "-n", POOL, "-g", "main|no", f"{job}.0")
    assert shown == "Matching sites:\n- SiteA\n- SiteB\n"
    assert lab.run("gwms_analyze_job", "-g", "main|no", job, "--unsafe") == shown
    assert as_json(lab, "gwms_analyze_job", "-e", "entry", job)["matches"] == [
        "a1@v3@factory@vo.main",
        "b1@v3@factory@vo.main",
    ]


def test_analyze_lists_cms_sites_for_a_cms_job(lab):
    job = submit(lab, f'{JOB}\nhold = true\n+x509UserProxyFirstFQAN = "/cms/Role=NULL"')
    done = lab.attempt("gwms_analyze_job", "-g", "main", job)
    assert done.stdout == "Matching CMS sites:\n- T2_A\n- b1@v3@factory@vo.main\n"
    assert "is held" in done.stderr


def test_analyze_gives_each_exclusion_its_own_reason(lab, job):
    found = as_json(lab, "gwms_analyze_job", "-g", "no", job)
    assert [(each["name"], each["check"], each["detail"]) for each in found["entries"]] == [
        ("SiteA", "match expression", "4096 <= 2500"),
        ("SiteC", "match expression", "not ('DESIRED_Sites' in job) or 'C' in 'A,B'"),
        ("SiteD", "downtime", "upgrade"),
        ("SiteE", "job query", "RequestCpus = 4"),
        ("SiteF", "factory query", "GLIDEIN_Site = 'F'"),
        ("SiteG", "start expression", "GLIDEIN_Site = 'G', DESIRED_Sites = 'A,B'"),
    ]
    shown = lab.run("gwms_analyze_job", "-g", "no", job)
    assert shown.startswith(f"Job {job} is excluded by all sites.\n")
    assert "Excluded by the job query:\n  RequestCpus == 1\n- SiteE: RequestCpus = 4\n" in shown


def test_analyze_runs_no_code_even_if_told_that_it_may(lab, job):
    shown = lab.run("gwms_analyze_job", "-g", "doubt", job, "--unsafe")
    assert "- SiteH: open() is not supported" in shown
    assert "- SiteI: it needs HAS_SINGULARITY" in shown
    assert "xcluded" not in shown and not lab.outside("/srv/tmp/ran").exists()


def test_analyze_without_exactly_one_job(lab):
    assert "has no job 999.0" in fails_in_one_line(lab, "gwms_analyze_job", "999.0")
    assert "knows no schedd x" in fails_in_one_line(lab, "gwms_analyze_job", "-n", "x", "1")
    cluster = submit(lab, JOB, count=3)
    assert "several jobs" in fails_in_one_line(lab, "gwms_analyze_job", cluster, status=2)
    assert as_json(lab, "gwms_analyze_job", f"{cluster}.2")["matches"] == ["SiteA", "SiteB"]


def test_compare_counts_glideins_and_not_slots(lab):
    assert cells(lab.run("gwms_compare_collectors", FIRST, SECOND)) == [
        ["Collector", "Glideins", "Claimed", "Unclaimed"],
        [FIRST, "3", "2", "1"],
        [SECOND, "3", "1", "2"],
        ["either", "4", "2", "2"],
        ["both", "2", "1", "1"],
        [""],
        ["In only one collector: 2 (50.0%)"],
    ]
    claimed = as_json(lab, "gwms_compare_collectors", FIRST, SECOND, "-c", 'State == "Claimed"')
    assert (claimed["either"]["glideins"], claimed["difference"]) == (2, 1)


@pytest.mark.parametrize(
    ("allowed", "status"), [("0", 1), ("1", 1), ("2", 0), ("49%", 1), ("50%", 0)]
)
def test_compare_as_a_monitoring_check(lab, allowed, status):
    done = lab.attempt("gwms_compare_collectors", FIRST, SECOND, "--max-difference", allowed)
    assert (done.returncode, "more than" in done.stdout) == (status, bool(status))


@pytest.mark.parametrize(
    ("words", "sample"),
    [
        (["compare", FIRST, SECOND], f'difference{{first="{FIRST}",second="{SECOND}"}} 2.0'),
        (
            ["requests", "-p", FIRST],
            f'{{entry="e1",frontend="cms",group="main",pool="{FIRST}"}} 5.0',
        ),
        (["sites"], f'site_glideins_running{{pool="{POOL}",site="SiteA"}} 20.0'),
    ],
)
def test_figures_become_metrics(lab, words, sample):
    assert sample in lab.run("arcscan", "glidein", *words, "--prometheus")


def test_a_constraint_that_is_no_expression(lab):
    for constraint in "Name ==", "true) || (true", "a b":
        line = fails_in_one_line(lab, "gwms_site_summary", "-c", constraint, status=2)
        assert "is not a ClassAd expression" in line


@pytest.mark.parametrize("name", ["requests", "frontends", "groups", "analyze", "sites", "compare"])
def test_a_refused_or_frozen_collector_gives_one_line(lab, job, name):
    words = {"analyze": [job, "-p"], "compare": [FIRST]}.get(name, ["-p"])
    line = fails_in_one_line(lab, "arcscan", "glidein", name, *words, REFUSING)
    assert f"cannot query the collector {REFUSING}" in line
    with lab.frozen("collector", "9702"):
        line = fails_in_one_line(lab, "arcscan", "glidein", name, *words, SECOND, "--timeout", "3")
    assert f"the collector {SECOND} gave no answer" in line


def test_a_frozen_schedd_gives_one_line(lab, job):
    with lab.frozen():
        line = fails_in_one_line(lab, "gwms_analyze_job", job, "--timeout", "1")
    assert "the schedd gave no answer" in line


def test_analyze_walks_a_generator(lab, job):
    match = 'any(site == glidein["attrs"]["Site"] for site in job["DESIRED_Sites"].split(","))'
    entries = [entry(name, "loops", match=match, Site=name) for name in "BC"]
    advertise(lab, POOL, "glideresource", entries)
    done = lab.attempt("gwms_analyze_job", "-g", "loops", "-e", "entry", "--all", job)
    assert done.stdout.startswith("Matching entries:\n- B@v3")
    assert "- C@v3@factory@vo.loops: False for site in ['A', 'B'], last 'B' == 'C'" in done.stdout
    assert "may raise NameError" in done.stderr
