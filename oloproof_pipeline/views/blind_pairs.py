"""A pair of outputs as a blind reviewer sees it: with no file name, path or field that tells which run is which."""

from dataclasses import dataclass, replace
from typing import Any

from oloproof_pipeline.evaluators.pairwise_judge import without_file_names
from oloproof_pipeline.preferences.blinding import without_run_names
from oloproof_pipeline.preferences.reviews import PairQueue
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.views.cases import CaseFile, CaseView, case_views


@dataclass(frozen=True)
class BlindPart:
    """`name` is `a`, `b`, or `given` for what both sides were given. `view` says where its files are served from."""

    name: str
    view: CaseView
    files: list[CaseFile]
    output: Any = None


@dataclass(frozen=True)
class BlindPair:
    a: BlindPart
    b: BlindPart
    given: BlindPart
    shows_text: bool

    @property
    def parts(self) -> dict[str, BlindPart]:
        return {part.name: part for part in (self.a, self.b, self.given)}


def blind_pair(store: Store, queue: PairQueue, index: int) -> BlindPair:
    """Beside files, an output's text is mostly settings and timings that tell the runs apart, so it is left out."""
    runs = {"candidate": queue.candidate, "baseline": queue.baseline}
    views = {
        side: case_views(store, run, [position])[position]
        for (side, run), position in zip(runs.items(), queue.pairs[index].positions, strict=True)
    }

    def output_part(name: str, side: str) -> BlindPart:
        view = views[side]
        items = [item for item in view.record.media if item.role == "output"]
        output = without_file_names(without_run_names(view.record.output, runs[side]), items, name.upper())
        return BlindPart(name, view, [replace(file, name=name.upper()) for file in view.outputs], output)

    a, b = (output_part(name, side) for name, side in zip("ab", queue.sides(index), strict=True))
    source = views["baseline"]
    given = [replace(file, name=file.role) for file in source.files if file.role in ("input", "reference")]
    same_files = [file.digest for file in a.files] == [file.digest for file in b.files]
    shows_text = queue.review.show_text or same_files or not (a.files and b.files)
    return BlindPair(a, b, BlindPart("given", source, given), shows_text)
