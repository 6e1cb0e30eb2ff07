"""An episode as a video that any player opens."""

from fractions import Fraction
from pathlib import Path

import av

from aloha_act.data.episode import Episode
from aloha_act.files import replacing


def write_video(episode: Episode, camera: str, path: Path) -> None:
    """Write one camera's frames as H.264, at the episode's own speed."""
    height, width = next(episode.frames(camera, [0])).shape[:2]
    rate = Fraction(episode.info.rate_hz).limit_denominator(1001)
    with replacing(path) as scratch, av.open(str(scratch), "w") as video:
        stream = video.add_stream("libx264", rate, {"preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width = height // 2 * 2, width // 2 * 2  # H.264 needs even sizes
        for image in episode.frames(camera):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        video.mux(stream.encode())
