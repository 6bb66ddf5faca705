"""Makes A-REX's accounting databases, with the tables and indexes that we read."""

import sqlite3
from contextlib import closing

_COLUMNS = """
    RecordID INTEGER PRIMARY KEY, JobID TEXT UNIQUE, LocalJobID TEXT, QueueID, VOID, StatusID,
    EndTime INTEGER, NodeCount, CPUCount, UsedWalltime, UsedCPUUserTime, UsedCPUKernelTime
"""
USUAL = {
    "status": "completed",
    "vo": "atlas",
    "queue": "grid",
    "benchmark": "HEPSPEC:10",
    "nodes": 1,
    "cores": 1,
    "wall_s": 3600,
    "cpu_s": 1800,
}


def add_records(control, version, *records):
    """Each has `grid_id`, `local_id`, `at`, and what differs from USUAL. Returns the file."""
    path = control / "accounting" / {6: "accounting.db", 7: "accounting_v2.db"}[version]
    path.parent.mkdir(exist_ok=True)
    is_new = not path.exists()
    with closing(sqlite3.connect(path)) as database, database:
        execute = database.execute
        if is_new:
            execute("BEGIN")
            execute(f"CREATE TABLE AAR ({_COLUMNS}{', BenchmarkID' * (version == 7)})")
            execute("CREATE INDEX by_end ON AAR (EndTime)")
            execute("CREATE TABLE JobExtraInfo (RecordID INTEGER, InfoKey, InfoValue)")
            execute("CREATE INDEX by_record ON JobExtraInfo (RecordID)")
            for table in "Status", "Queues", "WLCGVOs", *["Benchmarks"] * (version == 7):
                execute(f"CREATE TABLE {table} (ID INTEGER PRIMARY KEY, Name TEXT UNIQUE)")

        def id_of(table, name):
            execute(f"INSERT OR IGNORE INTO {table} (Name) VALUES (?)", [name])
            return execute(f"SELECT ID FROM {table} WHERE Name = ?", [name]).fetchone()[0]

        for record in ({**USUAL, **each} for each in records):
            system_s = record["cpu_s"] // 10
            values = [
                *(None, record["grid_id"], record["local_id"], id_of("Queues", record["queue"])),
                *(id_of("WLCGVOs", record["vo"]), id_of("Status", record["status"])),
                *(record[key] for key in ("at", "nodes", "cores", "wall_s")),
                *(record["cpu_s"] - system_s, system_s),
                *([id_of("Benchmarks", record["benchmark"])] if version == 7 else []),
            ]
            row = execute(f"INSERT INTO AAR VALUES ({','.join('?' * len(values))})", values)
            if version == 6:
                for pair in ("lrms", "fork"), ("benchmark", record["benchmark"]):
                    execute("INSERT INTO JobExtraInfo VALUES (?, ?, ?)", [row.lastrowid, *pair])
    return path
