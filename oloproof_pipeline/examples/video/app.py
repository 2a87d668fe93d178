"""The system under test: it turns an uploaded clip into a small H.264 preview."""

from fractions import Fraction
from pathlib import Path

import av

from oloproof import current_case, media_file, system

WIDTH, HEIGHT = 256, 144


@system
def baseline(case):
    # Two faults: every clip is taken to have 24 frames a second, and only an AAC soundtrack is carried over.
    return preview(case, frame_rate=24, sound_codecs=["aac"])


@system
def candidate(case):
    return preview(case)


def preview(case, frame_rate=None, sound_codecs=None):
    upload = Path(case["clip"])
    path = current_case().output_dir / f"{upload.stem}-preview.mp4"
    with av.open(upload) as source, av.open(path, "w", options={"movflags": "faststart"}) as target:
        rate = Fraction(frame_rate or source.streams.video[0].guessed_rate)
        video = target.add_stream("libx264", rate, {"preset": "veryfast"}, width=WIDTH, height=HEIGHT, thread_count=1)
        tracks = source.streams.audio[:1]
        sounds = [sound for sound in tracks if not sound_codecs or sound.codec_context.name in sound_codecs]
        audio = target.add_stream("aac", 48_000, layout="mono") if sounds else None
        frames = 0
        for frame in source.decode(source.streams.video[0], *sounds):
            if isinstance(frame, av.VideoFrame):
                frame.pts, frame.time_base, frames = frames, 1 / rate, frames + 1
                target.mux(video.encode(frame))
            else:
                target.mux(audio.encode(frame))
        for stream in target.streams:
            target.mux(stream.encode())
    current_case().media([media_file(upload, role="input"), media_file(path)])
    return {"seconds": round(float(frames / rate), 2)}
