"""1,000 hosts and 5 VOs, with black holes, crashes and hours in which a VO fails everywhere.

`python -m tests.scanner.reports.farm_simulation` runs ten weeks.
"""

import random
from typing import NamedTuple

from scanner.reports.nodes import HostRow, Hosts

HOSTS, ENDINGS_A_DAY = 1000, 50_000
RATES = {"alice": 0.02, "atlas": 0.05, "belle": 0.1, "cms": 0.2, "dune": 0.3}


class Figures(NamedTuple):
    endings: int
    black_holes: int
    named_within_15: int
    most_lost: int
    false_alarms: int


def simulate(seed, days):
    chance, hosts, vos = random.Random(seed), Hosts({}), list(RATES)
    holes, lost_until_named, guilty, accused = {}, [], set(), set()
    broken_vo, broken_until, step_s = None, 0, 86400 / ENDINGS_A_DAY
    for number in range(int(days * ENDINGS_A_DAY)):
        now = number * step_s
        host, vo = f"wn{chance.randrange(HOSTS)}", chance.choice(vos)
        if now > 3600 and chance.random() < 24 / ENDINGS_A_DAY:
            holes[host] = 0
            guilty.add(host)
        elif chance.random() < 10 / ENDINGS_A_DAY:
            for _ in range(32):
                hosts.add(HostRow(host, "node_failure", now, chance.uniform(1, 1200), vo))
        elif chance.random() < 1 / ENDINGS_A_DAY:
            broken_vo, broken_until = vo, now + 7200
        fails = chance.random() < RATES[vo] or (vo == broken_vo and now < broken_until)
        wall_s = chance.uniform(5, 300) if fails else chance.uniform(300, 7200)
        hosts.add(HostRow(host, "exit_code" if fails else "success", now, wall_s, vo))
        # A black hole always has a free slot, so it gets a job a minute. One in fifty gets through.
        for hole in [each for each in holes if chance.random() < step_s / 60]:
            lost = chance.random() < 0.98
            holes[hole] += lost
            hosts.add(
                HostRow(hole, "exit_code" if lost else "success", now, 20, chance.choice(vos))
            )
            if hole in hosts.farm.black_holes(now) or holes[hole] >= 100:
                lost_until_named.append(holes.pop(hole))
        if number % 10 == 0:
            named = hosts.farm.black_holes(now).keys()
            accused |= named - guilty
            guilty &= {*named, *holes}
    soon = sum(lost <= 15 for lost in lost_until_named)
    return Figures(hosts.endings, len(lost_until_named), soon, max(lost_until_named), len(accused))


if __name__ == "__main__":
    print(simulate(seed=2, days=70))
