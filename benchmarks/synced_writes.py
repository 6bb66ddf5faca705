"""A program, the floor for a mass ending: 32 processes make a result's writes, and check nothing.

Its arguments are an ARC 6 control directory and the session root.
"""

import os
import sys
from multiprocessing import Pool


def append(path, flags=0):
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | flags)
    os.write(descriptor, b"0\n")
    os.fdatasync(descriptor)
    os.close(descriptor)


def finish(status_name):
    control, sessions = sys.argv[1:]
    grid_id = status_name.split(".")[1]
    stem = f"{control}/job.{grid_id}"
    append(f"{sessions}/{grid_id}.diag")
    append(f"{stem}.errors")
    append(f"{stem}.draft", os.O_CREAT)
    os.rename(f"{stem}.draft", f"{stem}.lrms_done")


if __name__ == "__main__":
    with Pool(32) as pool:
        pool.map(finish, os.listdir(f"{sys.argv[1]}/processing"), chunksize=1)
