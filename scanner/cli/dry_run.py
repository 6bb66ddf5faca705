"""`--dry-run`: what one pass would write."""

from __future__ import annotations

from backends.commands import Report
from scanner.service.running import rehearse
from scanner.site import Site


def dry_run(site: Site) -> Report:
    summary, results = rehearse(site)
    data, shown = [], []
    for control_dir, job, _, judgement in sorted(results, key=lambda result: result.job):
        line, diag = judgement.verdict.line, judgement.diag_block[1:-1]
        data.append(
            {
                "control_dir": control_dir,
                "grid_id": job.grid_id,
                "batch_id": job.batch_id,
                "lrms_done": line,
                "diag": diag,
                "notes": judgement.notes,
            }
        )
        details = [f"lrms_done: {line}", *(f"diag: {each}" for each in diag), *judgement.notes]
        shown.append("\n  ".join([f"{job.grid_id} ({job.batch_id})", *details]))
    return Report({"results": data, "jobs": summary.jobs}, shown, status=1 if summary.outage else 0)
