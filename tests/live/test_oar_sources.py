"""The three sources say the same of a real OAR 2's jobs, nodes and plan."""

import json
import time
from contextlib import ExitStack

import pytest

from backends.base import BackendUnavailable, Cause, Limit, Listed, Node, State
from tests.contract import ending_of
from tests.live.lab import JOB_USER, Lab
from tests.live.oar import API, PASSWORD_FILE, SOURCES, Cluster, options, settings_file, sql
from tests.live.remote import RemoteBackend
from tests.waiting import wait_for

ON_NODE1, ON_NODE2 = (("-p", f"network_address='{host}'") for host in ("node1", "node2"))


@pytest.fixture(scope="module")
def lab():
    with Lab("oar-sources", "oar", arc="none", OAR_CORES="6") as lab:
        yield lab


@pytest.fixture(scope="module")
def backends(lab):
    with ExitStack() as stack:
        yield [stack.enter_context(RemoteBackend(lab, "oar", options(name))) for name in SOURCES]


@pytest.fixture(scope="module")
def oar(lab, backends):
    return Cluster(lab, backends[1])


def agreed(backends, method, *arguments):
    first, *others = (getattr(backend, method)(*arguments) for backend in backends)
    assert others == [first, first]
    return first


def agreed_endings(oar, backends, jobs):
    for job in jobs.values():
        ending_of(oar.backend, job)
    oar.await_idle()
    sql_is_quiet = "SELECT count(*) FROM event_logs WHERE to_check = 'YES'"
    wait_for(lambda: sql(oar.lab, sql_is_quiet) == "0", 60, "OAR's last events", every=0.3)
    answers = agreed(backends, "queue", list(jobs.values()))
    return {case: answers[job.grid_id] for case, job in jobs.items()}


def local_time(seconds_ahead):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time() + seconds_ahead))


def test_endings(lab, oar, backends):
    jobs = {
        "wall": oar.submit("sleep 300", wanted="core=1,walltime=0:0:3"),
        "longer": oar.submit("while [ ! -e go ]; do sleep 1; done; exit 4"),
        "deleted": oar.submit("sleep 300"),
        "waiting": oar.submit("true", "--hold"),
        "multi": oar.submit("exit 3", wanted="/nodes=2/core=2,walltime=0:2:0"),
        "signal": oar.submit("kill -KILL $$"),
        "directory": oar.submit("true", "-d", "/nonexistent"),
        "output": oar.submit("true", "-O", "/nonexistent/out"),
    }
    oar.await_state(jobs["deleted"].batch_id, "Running")
    oar.await_state(jobs["longer"].batch_id, "Running")
    said = lab.attempt("oarsub", "-l/nodes=2", "-r", local_time(5), "true", user=JOB_USER).stdout
    refused = said.partition("OAR_JOB_ID=")[2].split()[0]
    jobs["refused"] = jobs["wall"]._replace(grid_id="refusedjob00", batch_id=refused)
    lab.run("oarwalltime", jobs["longer"].batch_id, "+0:5:0")
    granted = "SELECT count(*) FROM event_logs WHERE type = 'WALLTIME' AND job_id = "
    wait_for(lambda: sql(lab, granted + jobs["longer"].batch_id) == "1", 120, every=0.3)
    lab.outside(f"/srv/{JOB_USER}/go").touch()
    for case in "deleted", "waiting":
        oar.cancel(jobs[case])
    for case in "multi", "directory", "refused":  # too late to matter
        ending_of(oar.backend, jobs[case])
        oar.cancel(jobs[case])

    endings = agreed_endings(oar, backends, jobs)
    assert {case: (e.cause, e.exit_code, e.signal) for case, e in endings.items()} == {
        "wall": (Cause.OVER_LIMIT, None, None),
        "longer": (Cause.EXITED, 4, None),
        "deleted": (Cause.CANCELLED, None, None),
        "waiting": (Cause.CANCELLED, None, None),
        "multi": (Cause.EXITED, 3, None),
        "signal": (Cause.SIGNALLED, None, 9),
        "directory": (Cause.NEVER_STARTED, None, None),
        "output": (Cause.NEVER_STARTED, None, None),
        "refused": (Cause.NEVER_STARTED, None, None),
    }
    assert (endings["wall"].limit, endings["wall"].limits.wall_s) == (Limit.WALL, 3)
    assert endings["longer"].limits.wall_s == 900
    assert endings["deleted"].words == "Job was cancelled by grid01"
    assert (endings["multi"].usage.cores, endings["multi"].usage.hosts) == (4, ("node1", "node2"))
    assert "This reservation could run at" in endings["refused"].words

    anonymous = options("rest", url=f"{API}/oarapi-public", user="", password_file="")
    with RemoteBackend(lab, "oar", anonymous) as backend:
        answers = backend.queue([jobs["wall"], jobs["refused"]])
    assert answers[jobs["wall"].grid_id] == endings["wall"]
    assert answers["refusedjob00"] == Listed(State.UNKNOWN, "OAR does not describe it (HTTP 401)")


def test_pre_emption_and_a_dead_node(oar, backends):
    again = "[ -e once ] && exit 6; touch once; sleep 300"
    jobs = {
        "evicted": oar.submit("sleep 300", "-t", "besteffort", *ON_NODE1),
        "again": oar.submit(again, "-t", "besteffort", "-t", "idempotent", *ON_NODE1),
        "dead": oar.submit("sleep 300", *ON_NODE2),
    }
    for job in jobs.values():
        oar.await_state(job.batch_id, "Running")
    wait_for(oar.lab.outside(f"/srv/{JOB_USER}/once").exists, 60)
    oar.submit("true", *ON_NODE1, wanted="/nodes=1")
    oar.set_node("node2", "Dead")
    try:
        endings = agreed_endings(oar, backends, jobs)
        nodes = agreed(backends, "node_states")
    finally:
        oar.set_node("node2", "Alive")
    assert endings["evicted"].cause is Cause.EVICTED
    assert (endings["again"].cause, endings["again"].exit_code) == (Cause.EXITED, 6)
    assert "BESTEFFORT_KILL" in endings["again"].record
    assert (endings["dead"].cause, endings["dead"].words) == (
        Cause.NODE_FAILURE,
        "Node fail: OAR killed the job, and node2 is Dead",
    )
    assert nodes == {"node1": Node(True, "Alive"), "node2": Node(False, "Dead")}


def test_only_the_held_job_that_is_ours_is_removed(oar, backends):
    ours, other = oar.submit("true", "--hold"), oar.submit("true", "--hold")
    assert agreed(backends, "queue", [ours])[ours.grid_id].state is State.HELD
    foreign = other._replace(uid=65534)
    assert backends[0].remove_held([ours, foreign], 60) == [foreign]
    assert ending_of(oar.backend, ours).words == "Job was cancelled by root"
    assert sql(oar.lab, f"SELECT * FROM frag_jobs WHERE frag_id_job = {other.batch_id}") == ""
    oar.cancel(other)


def test_the_database_is_polled_for_endings(oar):
    oar.await_idle()
    live, failing = oar.submit("sleep 300"), oar.submit("exit 3")
    [ended] = wait_for(lambda: oar.backend.poll([live, failing]), 120, every=0.3)
    assert (ended.grid_id, ended.ending.exit_code) == (failing.grid_id, 3)
    oar.await_state(live.batch_id, "Running")
    oar.cancel(live)
    [ended] = wait_for(lambda: oar.backend.poll([live]), 120, every=0.3)
    assert ended.ending.cause is Cause.CANCELLED


def test_a_failed_query_is_no_answer(lab, oar, backends):
    job = oar.submit("true", "--hold")
    sql(lab, "REVOKE SELECT ON jobs FROM oar_ro")
    try:
        assert lab.run("oarstat", "-s", "-J", "-j", job.batch_id).strip() == "{}"
        for backend in backends:
            with pytest.raises(BackendUnavailable):
                backend.queue([job])
        assert "this plan is wrong" in lab.attempt("arcscan", "oar", "planning").stderr
    finally:
        sql(lab, "GRANT SELECT ON jobs TO oar_ro")
    oar.cancel(job)


def test_each_source_names_itself_and_its_records(lab, backends):
    assert [backend.describe() for backend in backends] == [
        "OAR, through oarstat",
        "OAR, through the database oar on 127.0.0.1",
        f"OAR, through {API}/oarapi-basic",
    ]
    for backend in backends:
        # The database knows only its schema's version, which 2.6 has kept.
        is_newer = lab.is_latest and "the database" not in backend.describe()
        version = "2.6." if is_newer else "2.5."
        assert backend.check_accounting().startswith(f"the job records of OAR {version}")


@pytest.mark.parametrize(("source", "refusal"), [("postgresql", "authentication"), ("rest", "401")])
def test_a_refused_password_is_not_shown(lab, source, refusal):
    wrong = lab.outside("/srv/wrong-password")
    wrong.touch(0o600)
    wrong.write_text("not-the-password\n")
    path = settings_file(lab, source)
    settings = lab.outside(path)
    settings.write_text(settings.read_text().replace(PASSWORD_FILE, "/srv/wrong-password"))
    done = lab.attempt("arcscan", "oar", "planning", "--settings", path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert refusal in done.stderr
    assert "not-the-password" not in done.stdout + done.stderr


def planning(lab, source, *more):
    words = "oar", "planning", "--json", "--settings", settings_file(lab, source), *more
    # Small pages, so that the REST API has to be read to its end.
    code = (
        "import backends.oar.sources.rest as rest, scanner.cli.main as cli, sys;"
        "rest._PAGE_SIZE = 3; sys.exit(cli.main())"
    )
    # OAR 2.6.1's own chart crashes without this setting, which the lab lacks so as to make no
    # cgroups. No job starts or ends while it is there.
    if lab.is_latest:
        lab.call("oar_conf", "JOB_RESOURCE_MANAGER_PROPERTY_DB_FIELD", "cpuset")
    try:
        said = lab.run("env", "TZ=Asia/Tokyo", "python", "-c", code, *words)
    finally:
        lab.call("oar_conf", "JOB_RESOURCE_MANAGER_PROPERTY_DB_FIELD")
    now = json.loads(said)["now"]
    return json.loads(said.replace(str(now), '"now"'))


def test_plan(lab, oar, backends):
    oar.await_idle()
    sql(
        lab,
        """ALTER TABLE resources ADD vlan text, ADD subnet_address text, ADD subnet_prefix integer,
            ADD maintenance text DEFAULT 'NO';
        INSERT INTO resources (type, network_address, state, drain, maintenance, core) VALUES
            ('default', 'dead', 'Dead', 'NO', 'NO', 91),
            ('default', 'drains', 'Alive', 'YES', 'NO', 92),
            ('default', 'mended', 'Alive', 'NO', 'YES', 93);
        INSERT INTO resources (type, state, vlan, subnet_address, subnet_prefix) VALUES
            ('kavlan', 'Alive', '4', NULL, NULL), ('subnet', 'Alive', NULL, '10.1.0.0', 22)""",
    )
    wanted = "{network_address='node1'}/core=2+{type='kavlan'}/vlan=1,walltime=1:0:0"
    running = oar.submit("sleep 300", wanted=wanted)
    spare = oar.submit("sleep 300", "-t", "besteffort", *ON_NODE2)
    for job in running, spare:
        oar.await_state(job.batch_id, "Running")
    reserved = oar.submit("true", *ON_NODE2, "-r", local_time(7200), wanted="/nodes=1,walltime=1")
    waiting = oar.submit("true", *ON_NODE1, wanted="/nodes=1,walltime=0:30:0")
    planned = f"""SELECT count(DISTINCT m.moldable_id) FROM moldable_job_descriptions m
        JOIN gantt_jobs_resources_visu g ON g.moldable_job_id = m.moldable_id
        WHERE m.moldable_job_id >= {running.batch_id}"""
    wait_for(lambda: sql(lab, planned) == "4", 120, "the scheduler's plan", every=0.3)

    plan, *others = (planning(lab, source) for source in SOURCES)
    assert others == [plan, plan], "\n".join(map(json.dumps, [plan, *others]))
    booked = {
        name: [str(job) for busy in line["busy"] for job in busy["jobs"]]
        for kind in ("hosts", "vlans", "subnets")
        for name, line in plan[kind].items()
    }
    assert booked == {
        "node1": [running.batch_id, waiting.batch_id],
        "node2": [spare.batch_id, reserved.batch_id],
        "4": [running.batch_id],
        "10.1.0.0/22": [],
    }
    started = int(sql(lab, f"SELECT start_time FROM jobs WHERE job_id = {running.batch_id}"))
    assert plan["vlans"]["4"]["free"] == [{"start": started + 3600, "end": None}]
    need = "--need", "1", "--for", "1h"
    assert planning(lab, "oarstat", *need)["start"] == plan["hosts"]["node2"]["busy"][0]["end"]
    assert planning(lab, "oarstat", *need, "--ignore-besteffort")["start"] == "now"
    both = planning(lab, "oarstat", "--need", "2", "--for", "2h")
    assert both["start"] == plan["hosts"]["node2"]["busy"][1]["end"]

    for job in running, spare, reserved, waiting:
        oar.cancel(job)
    assert agreed_endings(oar, backends, {"vlan": running})["vlan"].usage.cores == 2
