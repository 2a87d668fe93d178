"""The cases that a report's page shows, worst first. Their content is read only if it was asked for."""

import base64
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from oloproof_pipeline.errors import DamagedMedia, MediaChanged, NoAnswer
from oloproof_pipeline.media import formats, uris
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.network.urls import without_secrets
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.release.gating import GateReport
from oloproof_pipeline.release.staleness import changes_since
from oloproof_pipeline.store.records import Record, records_at
from oloproof_pipeline.store.store import Row
from oloproof_pipeline.store.tables import VERDICTS
from oloproof_pipeline.threads import CORES, Job, in_order
from oloproof_pipeline.values import as_text, shortened

MAX_CASES = 100
MAX_FILES_A_CASE = 6
MAX_CHARACTERS = 1000
PREVIEW_SIDE = 360
WAVEFORM_BARS = 60

# A failure outweighs missing verdicts, and those a stale file, which counts 1.
_GRAVITY = {"fail": 1000, "missing": 2}
_CHANGED, _GONE = "Changed since it was recorded", "Gone, or out of reach"


@dataclass
class File:
    """`trouble` says why the file has no preview, or why its verdicts no longer hold."""

    role: str
    facts: str
    digest: str
    name: str | None = None
    jpeg: str | None = None
    peaks: list[float] | None = None
    trouble: str | None = None


@dataclass
class Card:
    case_id: str
    verdicts: list[Row]
    files: list[File]
    more_files: int
    texts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Gallery:
    """`in_doubt` holds the cases that failed, are missing or rest on a stale file; `doubted` counts all such."""

    in_doubt: list[Card]
    doubted: int
    others: list[Card]


def of(project: Project, report: GateReport, *, include_content: bool) -> Gallery:
    store, run = project.store, report.run
    criteria = [metric.metric for metric in report.metrics if metric.scope is None]
    gravity, missing_causes = [0] * run.cases, {}
    if report.evidence == "stale":
        changes = changes_since(project, run.run_id)
        for files, trouble in ((changes.changed, _CHANGED), (changes.gone, _GONE)):
            for file in files:
                gravity[file.position], missing_causes[file.uri, file.digest] = 1, trouble
    for criterion in criteria:
        for position, status in enumerate(store.columns(VERDICTS, run.run_id, ("status",), criterion)[0]):
            gravity[position] += _GRAVITY.get(status, 0)
    shown = heapq.nlargest(MAX_CASES, range(run.cases), key=gravity.__getitem__)
    records = records_at(store, run.run_id, shown)
    verdicts = [store.at(VERDICTS, run.run_id, shown, criterion) for criterion in criteria]
    card = _Cards(project, missing_causes, include_content).card
    cards = list(in_order((Job(partial(card, records[n], [rows[n] for rows in verdicts])) for n in shown), CORES))
    doubted = run.cases - gravity.count(0)
    return Gallery(cards[:doubted], doubted, cards[doubted:])


@dataclass(frozen=True)
class _Cards:
    project: Project
    missing_causes: dict[tuple[str, str | None], str]
    include_content: bool

    def card(self, record: Record, verdicts: list[Row]) -> Card:
        items = [(item.role, item) for item in record.media] + list(self._references(record, verdicts))
        # Outputs are what is judged, so they are the last to be left out.
        items.sort(key=lambda entry: entry[0] != "output")
        files = [self._file(*entry) for entry in items[:MAX_FILES_A_CASE]]
        card = Card(shortened(record.case.id), list(map(self._verdict, verdicts)), files, len(items) - len(files))
        if self.include_content:
            case = record.case
            texts = {"Input": case.input, "Expected": case.expected, "Output": record.output, "Error": record.error}
            card.texts = {name: _text(as_text(text)) for name, text in texts.items() if text not in (None, {})}
        return card

    def _verdict(self, row: Row) -> Row:
        """A reason may quote the output, so without content a check shows only its numbers."""
        numbers = " · ".join(f"{name} {round(number, 3):,.12g}" for name, number in (row["measurements"] or {}).items())
        said = _text(row["reason"] or numbers) if self.include_content else numbers
        source = "judge text, not verified" if row["source"] == "judge" else "measured"
        return {
            "criterion": row["criterion"],
            "status": row["status"],
            "source": row["code"] or (source if said else ""),
            "said": said,
        }

    def _references(self, record: Record, verdicts: list[Row]) -> Iterator[tuple[str, MediaItem]]:
        known = {item.digest for item in record.media}
        for uri, digest in dict.fromkeys((row["reference_uri"], row["reference_digest"]) for row in verdicts):
            if digest and (digest not in known or (uri, digest) in self.missing_causes):
                # A reference's size is not recorded. If today's is wrong, so is the digest, and the read refuses.
                try:
                    size = self.project.index.measure(uri)[1]
                except NoAnswer:
                    size = 0
                name = uris.file_name(uri)
                mime_type = (formats.by_extension(name) or formats.FORMATS["png"]).mime_type
                facts = {"uri": uri, "digest": digest, "size_bytes": size, "name": name}
                yield "reference", MediaItem.model_validate({"mime_type": mime_type, **facts})

    def _file(self, role: str, item: MediaItem) -> File:
        facts = "" if role == "reference" else f"{shortened(item.mime_type, 40)} · {_size(item.size_bytes)}"
        file = File(role, facts, item.digest, trouble=self.missing_causes.get((item.uri, item.digest)))
        if self.include_content:
            file.name = item.name and shortened(item.name, 80)
            if not file.trouble:
                _add_preview(file, MediaFile(item, self.project.root))
        return file


def _add_preview(file: File, source: MediaFile) -> None:
    """Always drawn anew from verified bytes, so that nothing of the file itself reaches the page."""
    from oloproof_pipeline.media import previews
    from oloproof_pipeline.media.timeline import timeline_of

    try:
        if formats.known_format(source).is_picture or timeline_of(source):
            file.jpeg = base64.b64encode(previews.picture_preview(source, PREVIEW_SIDE)).decode()
        else:
            file.peaks = previews.waveform(source, WAVEFORM_BARS)
    except MediaChanged:
        file.trouble = _CHANGED
    except DamagedMedia as error:
        file.trouble = f"Damaged: {error}"
    except NoAnswer as error:
        file.trouble = _GONE if error.code == "media_unavailable" else f"No preview ({error.code})"


def _text(text: str) -> str:
    return shortened(without_secrets(text), MAX_CHARACTERS)


def _size(size_bytes: int) -> str:
    unit, scale = next(((u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if size_bytes >= s), ("B", 1))
    return f"{size_bytes / scale:,.{scale > 1:d}f} {unit}"
