"""The answers that a report opens with."""

from crosscohort.report.continuous import verdict as continuous
from crosscohort.report.cpm.summaries import of_fingerprints
from crosscohort.report.risk import verdict as risk
from crosscohort.report.words import Verdict
from crosscohort.validation.findings import Findings


def verdicts(findings: Findings) -> list[Verdict]:
    if findings.summary.empty:
        return [of_fingerprints(findings)] if len(findings.tables["fingerprint"]) else []
    return (continuous if findings.outcome_kind == "continuous" else risk).verdicts(findings)
