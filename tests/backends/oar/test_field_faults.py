"""Faults that other scanners have had with OAR."""

from backends.oar.backend import OarBackend
from tests.backends.oar.recorded import job


def test_times_do_not_depend_on_the_zone(oar, time_zone):
    usages = []
    for zone in "UTC0", "AEST-10AEDT,M10.1.0,M4.1.0":
        time_zone(zone)
        usages.append(OarBackend({}).queue([job(6)])["job6"].usage)
    assert usages[0] == usages[1] and usages[0].started_at > 1_798_000_000
