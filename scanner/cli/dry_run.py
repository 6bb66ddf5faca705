"""`--dry-run`: what one pass would write."""

from __future__ import annotations

from backends.base import BackendUnavailable
from backends.commands import Report
from scanner.arc.errors_file import with_finding
from scanner.log import Log
from scanner.passes.apply import log_findings
from scanner.passes.cancels import confirmed, to_cancel
from scanner.passes.foresee import foresee
from scanner.passes.observer import summary_of
from scanner.passes.standings import Due
from scanner.passes.survey import survey
from scanner.site import Site


def dry_run(site: Site) -> Report:
    log, surveys = Log(f"scan-{site.backend.name}-job"), survey(site, site.controls)
    log_findings(surveys, log)
    data, shown = [], []
    for found in surveys:
        for job in found.overdue:
            log.say(f"{job.grid_id} {job.batch_id} would be removed: it is held too long")
        try:
            for job in confirmed(site, to_cancel(found)):
                log.say(f"{job.grid_id} {job.batch_id} would be cancelled again")
        except BackendUnavailable as error:
            log.say(f"cannot confirm the jobs whose cancellation was lost: {error}")
        for grid_id, result in sorted(foresee(site, found).items()):
            batch_id, line, diag = result.job.batch_id, result.verdict.line, result.diag_block[1:-1]
            ids = {"control_dir": found.control.path, "grid_id": grid_id, "batch_id": batch_id}
            notes = with_finding(result.finding, result.notes)
            data.append({**ids, "lrms_done": line, "diag": diag, "notes": notes})
            details = [f"lrms_done: {line}", *(f"diag: {each}" for each in diag), *notes]
            shown.append("\n  ".join([f"{grid_id} ({batch_id})", *details]))
        for due in found.of_kind(Due):
            if due.obstacle:
                log.say(f"{due.job.grid_id} would be left for a later pass: {due.obstacle}")
    summary = summary_of(surveys, 0, 0)
    status = int(bool(summary.outage or summary.records_outage))
    return Report({"results": data, "jobs": summary.jobs}, shown, status=status)
