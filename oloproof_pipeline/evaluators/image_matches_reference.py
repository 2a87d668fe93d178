"""image_matches_reference: the picture is the reference, but for size, format and compression."""

from bisect import bisect
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from oloproof_pipeline.evaluators.base import Subject, Verdict
from oloproof_pipeline.evaluators.matching import ReferenceCheck
from oloproof_pipeline.evaluators.measuring import Reading
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import Kind

if TYPE_CHECKING:
    from oloproof_pipeline.media.image_hash import Sketch

Sketches = tuple["Sketch", ...]

# CIE76; about 2.3 is just noticeable.
_SAME_FLAT_COLOUR = 3.0


class ImageMatchesReference(ReferenceCheck):
    type: Literal["image_matches_reference"] = "image_matches_reference"
    max_distance: int = Field(default=8, ge=0, le=64)
    max_colour_distance: float | None = Field(default=None, ge=0)

    kinds: ClassVar[tuple[Kind, ...]] = ("image",)

    def evaluate(self, subject: Subject) -> Verdict:
        fingerprint = _quick if self.max_colour_distance is None else _exact

        def compare(file: MediaFile, wanted: Sketches, reading: Reading) -> None:
            found = fingerprint(file)
            if (found[0].rough or wanted[0].rough) and not self._settled(found, wanted):
                assert subject.reference is not None
                found, wanted = _exact(file), self.of_reference(subject.reference, _exact)
            self._compare(found, wanted, reading)

        return self.against_reference(subject, fingerprint, compare)

    def _settled(self, found: Sketches, wanted: Sketches) -> bool:
        """Whether the verdict is the same however the unsure bits fall."""
        one, other = found[0], wanted[0]
        unsure = one.unsure | other.unsure
        if len(found) + len(wanted) > 2 or one.flat or other.flat or unsure.bit_count() > 32:
            return False
        least = ((one.phash ^ other.phash) & ~unsure).bit_count()
        return least > self.max_distance or least + unsure.bit_count() <= self.max_distance

    def _compare(self, found: Sketches, wanted: Sketches, reading: Reading) -> None:
        pairs = _shown_together(found, wanted)
        distances = [_distance(found[index], other) for index, other in pairs]
        distance = max(distances)
        index, other = pairs[distances.index(distance)]
        one = found[index]
        rough = one.rough or other.rough
        reading.measurements |= {"distance": distance, "distance_is_approximate": int(rough)}
        frame = f"frame {index + 1} of {len(found)}: " if len(found) > 1 else ""
        apart = f"{frame}{'about ' if rough else ''}{distance} of 64 bits from the reference"
        if distance and (one.flat or other.flat):
            reading.faults.append(frame + _flatness(one, other))
        elif distance > self.max_distance:
            reading.faults.append(f"{apart}, above {self.max_distance}")
        else:
            reading.notes.append(apart)
        if self.max_colour_distance is not None:
            from oloproof_pipeline.media.image_hash import colour_distance

            worst = round(max(colour_distance(found[index], other) for index, other in pairs), 1)
            reading.bound("colour_distance", worst, "colour distance", "", high=self.max_colour_distance)


def _quick(file: MediaFile) -> Sketches:
    from oloproof_pipeline.media.picture import sketches

    return sketches(file, exact=False)


def _exact(file: MediaFile) -> Sketches:
    from oloproof_pipeline.media.picture import sketches

    return sketches(file, exact=True)


def _distance(one: "Sketch", other: "Sketch") -> int:
    """The hash of a flat picture means nothing: it is 0 bits from the same flat colour and 64 from all else."""
    if not (one.flat or other.flat):
        return (one.phash ^ other.phash).bit_count()
    from oloproof_pipeline.media.image_hash import colour_distance

    return 0 if one.flat and other.flat and colour_distance(one, other) <= _SAME_FLAT_COLOUR else 64


def _flatness(one: "Sketch", other: "Sketch") -> str:
    if not one.flat:
        return f"the reference is flat ({other.colour}) and the picture is not"
    return f"the picture is flat ({one.colour}) and the reference is {other.colour if other.flat else 'not'}"


def _shown_together(found: Sketches, wanted: Sketches) -> list[tuple[int, "Sketch"]]:
    """Each frame of either, with the frame that the other shows at the same share of its length."""
    if len(found) == len(wanted):
        return list(enumerate(wanted))
    ends = [list(accumulate(frame.milliseconds for frame in frames)) for frames in (found, wanted)]
    middles = sorted(
        (end - frame.milliseconds / 2) / times[-1]
        for frames, times in zip((found, wanted), ends, strict=True)
        for frame, end in zip(frames, times, strict=True)
    )
    return [(bisect(ends[0], at * ends[0][-1]), wanted[bisect(ends[1], at * ends[1][-1])]) for at in middles]
