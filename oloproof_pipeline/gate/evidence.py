"""What a gate decides on."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Counts:
    """The verdicts of one criterion."""

    passed: int = 0
    failed: int = 0
    missing: int = 0
    excluded: int = 0

    @property
    def observed(self) -> int:
        return self.passed + self.failed

    @property
    def eligible(self) -> int:
        return self.observed + self.missing


@dataclass(frozen=True, slots=True)
class Pairs:
    """The candidate's verdicts against the baseline's, case by case."""

    better: int = 0
    worse: int = 0
    same: int = 0
    missing: int = 0
    excluded: int = 0

    @property
    def observed(self) -> int:
        return self.better + self.worse + self.same

    @property
    def eligible(self) -> int:
        return self.observed + self.missing


@dataclass(frozen=True, slots=True)
class Confusion:
    """A judge version against the labels of random samples. Each case counts once."""

    both_pass: int = 0
    both_fail: int = 0
    false_pass: int = 0  # the judge passed what the label fails
    false_fail: int = 0
    disputed_pass: int = 0  # people disagree, and the judge passed it
    disputed_fail: int = 0
    unjudged: int = 0

    @property
    def agreed(self) -> int:
        return self.both_pass + self.both_fail

    @property
    def disputed(self) -> int:
        return self.disputed_pass + self.disputed_fail

    @property
    def judged(self) -> int:
        return self.agreed + self.false_pass + self.false_fail + self.disputed


@dataclass(frozen=True, slots=True)
class LabelSample:
    """The labels of a run's own random sample, split by the judge's verdict.

    In each Counts, `passed` and `failed` are labels, and `missing` is rows left blank or disputed.
    """

    judged_pass: Counts = Counts()
    judged_fail: Counts = Counts()
    unjudged: Counts = Counts()

    @property
    def labels(self) -> Counts:
        strata = (self.judged_pass, self.judged_fail, self.unjudged)
        return Counts(sum(s.passed for s in strata), sum(s.failed for s in strata), sum(s.missing for s in strata))


@dataclass(frozen=True, slots=True)
class JudgeStatus:
    """Where an evaluator version stands. One that needs no validation has a judge only once retired."""

    status: Literal["UNVALIDATED", "VALIDATED", "RETIRED"]
    confusion: Confusion = Confusion()
    model_changed: bool = False


@dataclass(frozen=True, slots=True)
class RunEvidence:
    """One metric of one run, over all cases or over one slice (`scope`, such as `metadata.colour=red`).

    `groups` is set where cases share a `group_id`: one Counts per group, and one for each case without.
    `labelled_failing` counts the verdicts on the cases outside `sample` that someone has labelled as failing.
    """

    metric: str
    counts: Counts
    scope: str | None = None
    groups: tuple[Counts, ...] | None = None
    judge: JudgeStatus | None = None
    sample: LabelSample | None = None
    run_cases: int | None = None  # for a slice, the cases of the whole run, from which samples are drawn
    labelled_failing: Counts = Counts()


@dataclass(frozen=True, slots=True)
class PairedEvidence:
    """One metric of two runs. `scope` and `groups` are as in RunEvidence."""

    metric: str
    pairs: Pairs
    scope: str | None = None
    groups: tuple[Pairs, ...] | None = None
    judge: JudgeStatus | None = None


Evidence = RunEvidence | PairedEvidence
