"""The `media_records` asset: every recorded file, as a row."""

import json
from collections import Counter

from oloproof_pipeline.errors import MediaChanged
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.release.staleness import digests_now
from oloproof_pipeline.store.tables import MEDIA, OUTPUTS


def index_media(project: Project, run_id: str) -> StepSummary:
    """Stops the run before any judging if a file already differs from its record."""
    with project.stage(run_id):
        if frozen := project.written(MEDIA, run_id):
            return frozen
        outputs = project.store.scan(OUTPUTS, run_id, columns=("run_id", "case_id", "position", "replicate", "media"))
        rows = (row | item | {"item": n} for row in outputs for n, item in enumerate(json.loads(row["media"])))
        with project.store.writer(MEDIA, run_id) as writer:
            for row, digest in digests_now(project, ((row, row["uri"]) for row in rows)):
                if digest not in (row["digest"], None):
                    raise MediaChanged(row["uri"])
                writer.add(row)
        return StepSummary(writer.rows, writer.digest, computed=Counter(recorded=writer.rows))
