"""Lets a test install things in a lab, and keeps the host as it is."""

from contextlib import contextmanager
from pathlib import Path

from tests.live.releases import DATA

# /etc, /run and /var/log are the lab's own already.
OVERLAY = """
for directory in /usr /opt /var/lib /var/cache; do
    layer=/srv/overlays$directory; mkdir -p $layer/upper $layer/work
    options=lowerdir=$directory,upperdir=$layer/upper,workdir=$layer/work
    mount -t overlay overlay -o $options $directory
done
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
touch /etc/grid-security/testCA-hostcert.pem  # or ARC's package makes a CA
"""


@contextmanager
def overlaid(lab):
    on_the_host = [Path("/var/lib/dpkg/diversions"), Path(DATA, "scan-fork-job")]
    before = [path.read_bytes() for path in on_the_host]
    with lab:
        lab.run("sh", "-ec", OVERLAY)
        yield lab
    assert [path.read_bytes() for path in on_the_host] == before
