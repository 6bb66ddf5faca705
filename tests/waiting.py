import time


def wait_for(condition, seconds=20, what=None, every=0.02):
    """The first true value of condition(). The time is a bound for failure, not a target."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"gave up waiting for {what or condition}"
        time.sleep(every)
    return value
