"""Whether a frontend would send pilots to an entry for a job, from its glideresource ad."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from backends.condor.glidein import clauses, match_expr
from backends.condor.glidein.clauses import Reference, Scope
from backends.condor.glidein.match_scope import (
    UNPUBLISHED,
    Attributes,
    EntryAttributes,
    restore_names,
)
from backends.condor.glidein.outcome import CANNOT_TELL, EXCLUDED, MATCHES, Outcome
from backends.condor.pool.query import text_of

# The attributes' names do not say what they hold.
_JOB_QUERY = "GlideClientConstraintJobCondorExpr"
_FACTORY_QUERY = "GlideClientMatchingInternalPythonExpr"
_MATCH_EXPRESSION = "GlideClientMatchingGlideinCondorExpr"
_START_EXPRESSION = "GlideClientConstraintFactoryCondorExpr"
_MOST_NAMES = 50


class _Remembered:
    """A match expression for one job. Entries that agree in all that it reads are walked once."""

    def __init__(self, text: str, job: Attributes) -> None:
        self._text, self._job = text, job
        self._names: list[str] = []  # all that it has read of any entry
        self._outcomes: dict[str, Outcome] = {}

    def outcome(self, attrs: EntryAttributes) -> Outcome:
        if known := self._outcomes.get(self._key(attrs)):
            return known
        attrs.asked.clear()
        outcome = match_expr.evaluate(self._text, self._job, attrs)
        if not attrs.was_listed and len(attrs.asked.union(self._names)) <= _MOST_NAMES:
            # With more names, the keys get longer, and no earlier one is met again.
            self._names += attrs.asked.difference(self._names)
            self._outcomes[self._key(attrs)] = outcome
        return outcome

    def _key(self, attrs: EntryAttributes) -> str:
        return repr([attrs.get(name) for name in self._names])


class Matcher:
    def __init__(self, job: Any) -> None:
        self._job = job
        self._job_attributes = Attributes(job)
        self.match_expressions: dict[str, _Remembered] = {}
        self._job_query = cache(partial(clauses.evaluate, scope=Scope(job)))

    def judge(self, entry: Any) -> Outcome:
        """Of the check that decides. A sure exclusion outweighs any doubt."""
        doubt = None
        for check, outcome in self._checks(entry):
            if outcome.verdict == EXCLUDED:
                return outcome._replace(check=check)
            if outcome.verdict == CANNOT_TELL:
                doubt = doubt or outcome._replace(check=check)
        return doubt or Outcome(MATCHES)

    def _checks(self, entry: Any) -> Iterator[tuple[str, Outcome]]:
        job = self._job
        if (text_of(entry, "GLIDEIN_In_Downtime") or "").lower() == "true":
            comment = text_of(entry, "GLIDEIN_Downtime_Comment") or "in downtime"
            yield "downtime", Outcome(EXCLUDED, "GLIDEIN_In_Downtime", comment)
        if text := text_of(entry, _JOB_QUERY):
            yield "job query", self._job_query(text)

        restore_names(entry)
        attrs = EntryAttributes(entry)

        def only_the_factory_has(reference: Reference) -> bool:
            renamed = reference.name.startswith(("GlideinConfig", "GlideinMonitor", "GlideinParam"))
            return renamed or attrs.get(reference.name) is UNPUBLISHED

        if text := text_of(entry, _FACTORY_QUERY):
            outcome = clauses.evaluate(text, Scope(entry, is_unknown=only_the_factory_has))
            # An entry that failed it would have no ad, which settles any doubt.
            if outcome.verdict == EXCLUDED:
                yield "factory query", outcome

        if text := text_of(entry, _MATCH_EXPRESSION):
            if text not in self.match_expressions:
                self.match_expressions[text] = _Remembered(text, self._job_attributes)
            yield "match expression", self.match_expressions[text].outcome(attrs)
        else:
            yield "match expression", Outcome(CANNOT_TELL, _MATCH_EXPRESSION, "it is not in the ad")

        def only_a_slot_may_have(reference: Reference) -> bool:
            scope, name = reference.scope, reference.name
            if scope == "target":
                return False
            return name.lower() == "name" or (
                name not in entry and (bool(scope) or name not in job)
            )

        if text := text_of(entry, _START_EXPRESSION):
            scope = Scope(entry, job, only_a_slot_may_have)
            yield "start expression", clauses.evaluate(text, scope)
