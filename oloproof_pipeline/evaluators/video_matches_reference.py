"""video_matches_reference: the moving picture is the reference's, but for size, frame rate and compression."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from oloproof_pipeline.errors import NoAnswer
from oloproof_pipeline.evaluators.base import Subject, Verdict
from oloproof_pipeline.evaluators.matching import TimedReferenceCheck
from oloproof_pipeline.evaluators.measuring import Reading
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import Kind

if TYPE_CHECKING:
    from oloproof_pipeline.media.recording import VideoFacts


class VideoMatchesReference(TimedReferenceCheck):
    type: Literal["video_matches_reference"] = "video_matches_reference"
    max_distance: float = Field(default=0.15, ge=0, le=1)

    kinds: ClassVar[tuple[Kind, ...]] = ("video",)

    def evaluate(self, subject: Subject) -> Verdict:
        return self.against_reference(subject, _reference_video, self._compare)

    def _compare(self, file: MediaFile, wanted: "VideoFacts", reading: Reading) -> None:
        from oloproof_pipeline.media.fingerprints import video_difference
        from oloproof_pipeline.media.recording import inspect_recording

        if (found := inspect_recording(file).video) is None:
            reading.faults.append("it has no picture")
        else:
            self.hold(reading, *video_difference(found, wanted), float(found.times[-1] - wanted.times[-1]))


def _reference_video(reference: MediaFile) -> "VideoFacts":
    from oloproof_pipeline.media.recording import inspect_recording

    if (video := inspect_recording(reference).video) is None:
        raise NoAnswer("reference_unavailable", "it has no picture")
    return video
