"""Labels between a project and its workspace. A label keeps its id, so each side takes it once and no clock counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from oloproof_pipeline.redaction.digests import Digester
from oloproof_pipeline.store.records import versions
from oloproof_pipeline.store.runs import Runs
from oloproof_pipeline.store.store import Row, Store
from oloproof_pipeline.store.tables import LABELS, OUTPUTS, SAMPLES
from oloproof_pipeline.store.transfer import adopt, from_json


@dataclass(frozen=True)
class Pulled:
    """`foreign` are the labels of content that this store does not hold."""

    new: list[Row]
    foreign: list[Row]


def latest_labels(store: Store) -> list[Row]:
    """Each person's last word on each content, which may be to take a label back."""
    return list({tuple(row[name] for name in LABELS.current_by): row for row in store.scan(LABELS)}.values())


def merge_labels(store: Store, samples: Iterable[Row], labels: Sequence[Row]) -> list[Row]:
    """Record what the store has not seen, and return those labels. Samples go first: one counts only once labelled."""
    with Runs(store).exclusive("labels"):
        for sample_id, rows in groupby(samples, key=lambda row: row["sample_id"]):
            if not store.files(SAMPLES, part=sample_id):
                adopt(store, SAMPLES, list(rows), part=sample_id)
        known = {row["label_id"] for row in store.scan(LABELS, columns=("label_id",))}
        if new := [row for row in labels if row["label_id"] not in known]:
            adopt(store, LABELS, new)
    return new


def bring_home(store: Store, samples: Sequence[Row], labels: Sequence[Row]) -> Pulled:
    """Record a workspace's rows, given as JSON, under this store's own case ids and content keys."""
    home, samples, labels = _Home(store), from_json(SAMPLES, samples), from_json(LABELS, labels)
    drawn = [(row["sample_id"], home.own(row)) for row in samples]
    # Part of a sample is no random sample.
    broken = {sample_id for sample_id, row in drawn if row is None}
    placed = [(row, None if row["sample_id"] in broken else home.own(row)) for row in labels]
    own = [row for _, row in placed if row]
    begun = {row["sample_id"] for row in own}
    new = merge_labels(store, (row for sample_id, row in drawn if row and sample_id in begun), own)
    return Pulled(new, [row for row, found in placed if found is None and row["passed"] is not None])


class _Home:
    def __init__(self, store: Store) -> None:
        self._store, self._sealer = store, Digester(store)
        self._run_ids = set(Runs(store).ids())
        self._read: dict[str, tuple[str | None, dict[str, str], list[list[str]]]] = {}

    def own(self, row: Row) -> Row | None:
        """None unless the row's run is here, and holds at that position the content that was labelled."""
        if (run_id := row["run_id"]) not in self._run_ids:
            return None
        if run_id not in self._read:
            cases = self._store.columns(OUTPUTS, run_id, ("case_id", "content_key"))
            self._read[run_id] = Runs(self._store).get(run_id).content_digest, versions(self._store, run_id), cases
        (content_digest, criteria, (ids, keys)), at = self._read[run_id], row["position"]
        if row["criterion"] not in criteria or at not in range(len(keys)):
            return None
        if self._sealer.digest(keys[at]) != row["content_key"]:
            return None
        return row | {"case_id": ids[at], "content_key": keys[at], "content_digest": content_digest}
