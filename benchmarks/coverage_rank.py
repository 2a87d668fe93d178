"""Measure how often `rank` calls a run better when five candidates all equal the baseline, for docs/statistics.md.

Prints a Markdown table. Exits 1 if that happens in more than 5% of trials.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from coverage_scores import collapsing_scores

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.gate.evidence import PairedEvidence, Pairs, Scores
from oloproof_pipeline.gate.measure import measure_pairs
from oloproof_pipeline.metrics.intervals.sample import Sample
from oloproof_pipeline.metrics.spec import PASS_RATE, MetricSpec
from oloproof_pipeline.preferences.ranking import finding_of, widened

CANDIDATES, CASES = 5, 100


class Kind(NamedTuple):
    spec: MetricSpec
    draw: Callable[[np.random.Generator], np.ndarray]


KINDS = {
    "A pass rate of 70%": Kind(PASS_RATE, lambda rng: (rng.random(CASES) < 0.7).astype(float)),
    "SSIM with rare collapses": Kind(MetricSpec("mean", low=0, high=1), lambda rng: collapsing_scores(rng, CASES)),
    "Scores spread over 0 to 1": Kind(MetricSpec("mean", low=0, high=1), lambda rng: rng.beta(0.5, 0.5, CASES)),
    "PSNR, with no range": Kind(MetricSpec("mean"), lambda rng: rng.normal(30, 2, CASES)),
}


def is_called_better(kind: Kind, candidate: np.ndarray, baseline: np.ndarray, policy: Policy) -> bool:
    pairs = Pairs(*(int(count.sum()) for count in (candidate > baseline, candidate < baseline, candidate == baseline)))
    scores = None if kind.spec.is_pass_rate else Scores(Sample(candidate), Sample(baseline))
    metric = measure_pairs(PairedEvidence("m", pairs, spec=kind.spec, scores=scores), policy)
    return finding_of(metric.interval, kind.spec.better) == "better"


def false_findings(kinds: list[Kind], policy: Policy, trials: int) -> float:
    """The share of trials in which any candidate is called better on any metric. The candidates share a baseline."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(trials):
        runs = [[kind.draw(rng) for _ in range(CANDIDATES + 1)] for kind in kinds]
        found += any(
            is_called_better(kind, candidate, baseline, policy)
            for kind, (baseline, *candidates) in zip(kinds, runs, strict=True)
            for candidate in candidates
        )
    return found / trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="simulated rankings for each cell")
    trials = parser.parse_args().trials
    print("| Metrics | `rank` | Without widening |\n| --- | --- | --- |")
    greatest = 0.0
    for name, kinds in ({name: [kind] for name, kind in KINDS.items()} | {"All four": list(KINDS.values())}).items():
        ranked = false_findings(kinds, widened(Policy(), CANDIDATES * len(kinds)), trials)
        print(f"| {name} | {ranked:.1%} | {false_findings(kinds, Policy(), trials):.1%} |", flush=True)
        greatest = max(greatest, ranked)
    print(f"\n{'met' if greatest <= 0.05 else 'MISSED'}: a false finding in at most 5% of trials")
    return 0 if greatest <= 0.05 else 1


if __name__ == "__main__":
    raise SystemExit(main())
