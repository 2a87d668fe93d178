"""The `media_records` asset: every recorded file, as a row."""

import json
from collections import Counter

from oloproof_pipeline.errors import MediaChanged
from oloproof_pipeline.project.project import Pipeline, Tally
from oloproof_pipeline.release.staleness import digests_now
from oloproof_pipeline.store.tables import MEDIA, OUTPUTS


def index_media(pipeline: Pipeline, run_id: str) -> Tally:
    """Stops the run before any judging if a file already differs from its record."""
    with pipeline.stage(run_id):
        if frozen := pipeline.written(MEDIA, run_id):
            return frozen
        outputs = pipeline.store.scan(OUTPUTS, run_id, columns=("run_id", "case_id", "position", "media"))
        rows = (row | item | {"item": n} for row in outputs for n, item in enumerate(json.loads(row["media"])))
        with pipeline.store.writer(MEDIA, run_id) as writer:
            for row, digest in digests_now(pipeline, ((row, row["uri"]) for row in rows)):
                if digest not in (row["digest"], None):
                    raise MediaChanged(row["uri"])
                writer.add(row)
        return Tally(writer.rows, writer.digest, computed=Counter(recorded=writer.rows))
