from classad2 import ClassAd

from backends.condor.pool.queue import aggregate


def test_usage_is_that_of_running_jobs_and_efficiency_is_per_core():
    ads = [
        '[Owner = "a"; JobStatus = 2; RequestCpus = 4; RequestMemory = 2 * 512; ServerTime = 1100;'
        " JobCurrentStartDate = 1000; RemoteUserCpu = 150.0; RemoteSysCpu = 50.0;"
        " ResidentSetSize_RAW = 2048]",
        '[Owner = "a"; JobStatus = 6; RequestMemory = "lots"; RequestCpus = real("inf")]',
        '[Owner = "a"; JobStatus = 1; RequestCpus = 64; JobCurrentStartDate = 1; ServerTime = 9]',
        '[Owner = "a"; JobStatus = 4]',
        "[JobStatus = 5]",
    ]
    totals = aggregate([ClassAd(ad) for ad in ads], "owner")
    nameless, named = totals.pop("groups")
    assert totals == {"jobs": 5, "idle": 1, "running": 2, "held": 1}
    assert (nameless["owner"], nameless["held"], nameless["cpu_efficiency"]) == (None, 1, None)
    assert named == {
        "owner": "a",
        "jobs": 4,
        "idle": 1,
        "running": 2,
        "held": 0,
        "cores": 5,
        "requested_memory_bytes": 2**30,
        "used_memory_bytes": 2**21,
        "wall_seconds": 100,
        "cpu_efficiency": 0.5,
    }


def test_an_empty_queue():
    assert aggregate([], "queue") == {"jobs": 0, "idle": 0, "running": 0, "held": 0, "groups": []}
