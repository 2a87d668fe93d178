"""What to do about a rule that did not pass. `{run}` in a text stands for the run's id."""

import shlex
from dataclasses import dataclass
from math import ceil

from oloproof_pipeline.config.policy import BOUNDED, EXACT_SCORE, Policy, Rule
from oloproof_pipeline.gate.agreement import assess, labels_to_clear
from oloproof_pipeline.gate.evidence import Confusion, Counts, Evidence, LabelSample, PairedEvidence, RunEvidence
from oloproof_pipeline.gate.guard import ENOUGH_LABELS, leak
from oloproof_pipeline.gate.measure import is_clustered, own_sample
from oloproof_pipeline.gate.projection import MOST_CASES, Forecast, more_cases, more_labels
from oloproof_pipeline.gate.results import Advice, Decision
from oloproof_pipeline.gate.wording import quantity

INSPECT = "`oloproof inspect {run} --failures`"
FIRST_SAMPLE = 20


def advise(rule: Rule, decision: Decision, evidence: Evidence, policy: Policy) -> Advice:
    adviser = _Adviser(rule, decision, evidence, policy)
    if decision.state == "FAIL":
        return adviser.failed()
    return {
        "policy_requires_review": adviser.review,
        "evaluator_retired": adviser.retired,
        "no_observations": adviser.unobserved,
        "missingness_exceeds_policy": adviser.missing,
        "missing_could_change_outcome": adviser.missing,
        "insufficient_support": adviser.unsupported,
        "family_correction_withholds_failure": adviser.withheld,
        "evaluator_not_validated": adviser.unvalidated,
        "evaluator_below_policy_bar": adviser.below_bar,
        "evaluator_recalibration_required": adviser.other_model,
        "judge_bias_could_change_outcome": adviser.guarded,
    }.get(decision.reasons[0], adviser.overlapping)()


@dataclass(frozen=True)
class _Adviser:
    rule: Rule
    decision: Decision
    evidence: Evidence
    policy: Policy

    @property
    def criterion(self) -> str:
        return shlex.quote(self.rule.metric)

    @property
    def confusion(self) -> Confusion:
        return self.evidence.judge.confusion if self.evidence.judge else Confusion()

    @property
    def validate(self) -> str:
        return f"`oloproof evaluators validate {self.criterion} --by NAME`"

    @property
    def add_cases(self) -> str:
        return f"Add them to the dataset, then `oloproof run`{' both versions' if self.rule.compares else ''}."

    def say(self, text: str, cases: int | None = None, labels: int | None = None) -> Advice:
        return Advice(self.rule.id, text, cases, labels)

    def label(self, count: int) -> str:
        return (
            f"`oloproof labels export {{run}} --criterion {self.criterion} --sample {count} --out labels.csv`, "
            "fill in its `passed` column, then `oloproof labels import labels.csv`"
        )

    def failed(self) -> Advice:
        metric = self.decision.metric
        if self.rule.max is not None or (self.rule.compares and (metric.interval.estimate or 0) > 0):
            return self.say("More cases pass than this rule allows. See them with `oloproof inspect {run}`.")
        if metric.basis == "labels":
            return self.say(
                f"The labels count too many failures. {INSPECT} shows the judge's, and the sheet has the rest."
            )
        return self.say(f"See what failed with {INSPECT}, fix the system, then `oloproof run`.")

    def review(self) -> Advice:
        return self.say("The policy asks a person to decide this rule. Read the cases with `oloproof inspect {run}`.")

    def retired(self) -> Advice:
        return self.say(f"This version of {self.rule.metric} is retired. Change the evaluator, then `oloproof run`.")

    def unobserved(self) -> Advice:
        metric = self.decision.metric
        if metric.missing:
            return self.missing()
        if metric.excluded:
            return self.say("The evaluator applies to none of these cases. See why with `oloproof inspect {run}`.")
        if self.rule.scope:
            return self.say(f"No case is in {self.rule.scope}. Correct the scope or add cases, then `oloproof run`.")
        return self.say("There is no case to decide on. Add cases, then `oloproof run`.")

    def missing(self, hope: str = "") -> Advice:
        sample = own_sample(self.evidence) if isinstance(self.evidence, RunEvidence) else None
        if sample and self.rule.max_failures is not None and (blank := sample.judged_pass.missing):
            return self.say(
                f"{quantity(blank, 'sampled case')} that the judge passed had a blank or disputed label. "
                "Complete the sheet, then `oloproof labels import labels.csv`.",
                labels=blank,
            )
        count = self.decision.metric.missing
        if self.rule.compares:
            return self.say(
                f"{quantity(count, 'pair')} went missing{hope}. Give both runs a verdict on the same cases "
                f"({INSPECT} shows the candidate's gaps), or leave out cases that differ with `--common`."
            )
        return self.say(
            f"{quantity(count, 'case')} had no verdict{hope}. See why with {INSPECT}; "
            "mend the cause, then `oloproof run`, which repeats only those cases."
        )

    def unsupported(self) -> Advice:
        short = (self.rule.min_support or 0) - self.decision.metric.observed
        where = f" in {self.rule.scope}" if self.rule.scope else ""
        return self.say(f"min_support asks for {quantity(short, 'more observed case')}{where}. {self.add_cases}", short)

    def withheld(self) -> Advice:
        return self.say(
            f"Alone this rule would FAIL, but among the rules of its family that may be chance. See {INSPECT}."
        )

    def unvalidated(self) -> Advice:
        if self.confusion.judged:
            return self.below_bar()
        needed = labels_to_clear(self.confusion, self.policy)
        metric = self.decision.metric
        size = max(needed or 0, FIRST_SAMPLE)
        size = size if self.rule.scope else min(size, metric.observed)
        few = f" That takes at least {needed} labels, so add cases first." if needed and needed > size else ""
        return self.say(
            f"Validate the judge on a random sample: {self.label(size)} and {self.validate}.{few}", labels=needed
        )

    def below_bar(self) -> Advice:
        agreement = assess(self.confusion, self.policy)
        if agreement.clears:
            return self.say(f"The labels are enough to validate the judge: {self.validate}.", labels=0)
        more = labels_to_clear(self.confusion, self.policy)
        if more is None:
            return self.say(f"{agreement.shortfall} Test a new one with `oloproof evaluators try FILE`.")
        command = self.label(self.confusion.judged + more)
        return self.say(f"{agreement.shortfall} Use {command} and {self.validate}.", labels=more)

    def other_model(self) -> Advice:
        return self.say(
            "The server answered with another model than the validated one. Pin `model` to a fixed version, "
            f"or check this one: {self.label(FIRST_SAMPLE)} and {self.validate}."
        )

    def guarded(self) -> Advice:
        assert isinstance(self.evidence, RunEvidence)
        errors = leak(self.rule, self.confusion)
        kind, kinds = ("failure", "failures") if self.rule.max is None else ("pass", "passes")
        if errors.labelled < ENOUGH_LABELS:
            doubt = (
                f"The judge has been checked on {quantity(errors.labelled, 'labelled ' + kind)}, "
                f"and it takes {ENOUGH_LABELS} (from any run) to trust it to catch one."
            )
        else:
            doubt = f"The judge has missed {errors.missed} of {errors.labelled} labelled {kinds}"
            doubt += f" and sided with {quantity(errors.disputed, 'disputed label')}" if errors.disputed else ""
            doubt += ", which could account for this result."
        count = self.labels_for_guard(self.evidence)
        sample = own_sample(self.evidence)
        return self.say(
            f"{doubt} Label about {self.drawn(self.evidence, count)} of this run's cases to decide on those: "
            f"{self.label(self.drawn(self.evidence, count))}.",
            labels=count - (sample.labels.observed if sample else 0),
        )

    def labels_for_guard(self, evidence: RunEvidence) -> int:
        if self.rule.max_failures is not None:
            return evidence.counts.observed
        # With no labels yet, foresee the case in which they bear the judge out.
        forecast = more_labels(self.rule, evidence, LabelSample(Counts(), Counts(), Counts()), self.policy)
        return forecast.more if forecast else evidence.counts.observed

    def drawn(self, evidence: RunEvidence, count: int) -> int:
        """A sample is drawn from the whole run, so a slice gets only its share of it."""
        return ceil(count * (evidence.run_cases or evidence.counts.observed) / evidence.counts.observed)

    def overlapping(self) -> Advice:
        if self.rule.min == 1 or self.rule.max == 0:
            return self.say(
                "No number of cases can prove an exact 0% or 100%. To allow no failure, use max_failures: 0."
            )
        if isinstance(self.evidence, RunEvidence) and (advice := self.wants_labels(self.evidence)):
            return advice
        forecast = more_cases(self.rule, self.evidence, self.policy)
        if forecast and forecast.more == 0 and self.decision.metric.missing:
            return self.missing(f", and at this rate they would settle it as {forecast.state}")
        advice = self.wants_cases(forecast)
        if self.could_be_exact():
            return self.say(
                f"{advice.text} `difference_method: {EXACT_SCORE}` gives a narrower interval.", advice.more_cases
            )
        return advice

    def could_be_exact(self) -> bool:
        paired = isinstance(self.evidence, PairedEvidence) and not is_clustered(self.evidence.groups)
        return paired and self.policy.difference_method == BOUNDED

    def wants_labels(self, evidence: RunEvidence) -> Advice | None:
        sample = own_sample(evidence)
        if sample is None or (forecast := more_labels(self.rule, evidence, sample, self.policy)) is None:
            return None
        outlook = f"At these rates, about {quantity(forecast.more, 'more label')} would settle it as {forecast.state}."
        if blank := sample.labels.missing:
            step = f"First complete the sample's {quantity(blank, 'blank or disputed row')}, then"
            return self.say(f"{outlook} {step} `oloproof labels import labels.csv`.", labels=forecast.more)
        size = self.drawn(evidence, min(sample.labels.observed + forecast.more, evidence.counts.observed))
        return self.say(f"{outlook} Use {self.label(size)}.", labels=forecast.more)

    def wants_cases(self, forecast: Forecast | None) -> Advice:
        if forecast is None:
            return self.say(
                f"The estimate is so near the limit that {MOST_CASES:,} cases would not settle it. "
                f"Improve the system ({INSPECT}) or change the rule."
            )
        more, metric = max(forecast.more, 1), self.decision.metric
        noun = "more paired case" if self.rule.compares else "more case"
        terms = [
            f"in {self.rule.scope}" if self.rule.scope else "",
            "in new groups" if is_clustered(self.evidence.groups) else "",
            "with every case labelled" if metric.basis == "labels" else "",
            f"with verdicts for the {metric.missing} missing" if metric.missing else "",
        ]
        aside = f" ({', '.join(filter(None, terms))})" if any(terms) else ""
        outlook = f"At this rate, about {quantity(more, noun)}{aside} would settle it as {forecast.state}."
        labels = metric.observed + metric.missing + more - metric.labelled if metric.basis == "labels" else None
        step = f"See what to improve with {INSPECT}." if forecast.state == "FAIL" else self.add_cases
        return self.say(f"{outlook} {step}", more, labels)
