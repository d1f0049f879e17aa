"""The methods text for a continuous outcome."""

from collections.abc import Iterator

from crosscohort.validation.findings import Findings


def tests(findings: Findings) -> Iterator[str]:
    summary, protocol = findings.summary, findings.protocol
    cv = set(findings.metrics.loc[findings.metrics["scheme"] == "cv", "metric"])
    if "pearson" in cv and not protocol.uses_splits:
        yield "For r and rho, predictions were z-scored and outcomes centred in each test fold before pooling."
    if "pearson_within_site" in summary["metric"].to_numpy():
        yield "Where people came from several sites, the deciding score was r with each site's means removed."
    if "leave-site-out" in summary["scheme"].to_numpy():
        yield (
            "Left-out sites' correlations and R² were pooled in a random-effects model (restricted maximum "
            "likelihood), and their errors averaged over people; intervals were widened because the sites share "
            "training data."
        )
