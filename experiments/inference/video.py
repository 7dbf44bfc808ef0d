"""A video's frames, upright and with their times."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import av.logging
import numpy as np
import torch
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from datamodules.errors import UserError, require
from datamodules.labels import Array
from experiments.inference.poses import Frame
from experiments.inference.source import Source

MAX_FRAME_PIXELS = 70_000_000
"""Twice 8K."""
CORES_PER_DECODER = 4
# Where a container has no presentation times, as AVI, those that FFmpeg would make up are in the wrong order.
CONTAINER_OPTIONS = {"fflags": "-genpts", "protocol_whitelist": "file"}


class Video(Source):
    """Frames are counted as they are decoded: a header's count serves the progress bar alone."""

    def __init__(self, file: Path, stride: int, tolerant: bool) -> None:
        super().__init__()
        self.file, self.stride, self.tolerant = file, stride, tolerant
        self._count, self._end = 0, 0.0
        self._threads = max(1, torch.get_num_threads() // CORES_PER_DECODER)
        with self._opened() as container:
            stream = _main_stream(container)
            pixels = stream.codec_context.width * stream.codec_context.height
            require(
                pixels <= MAX_FRAME_PIXELS, f"{file}: its frames are over the limit of {MAX_FRAME_PIXELS:,} pixels."
            )
            self._interval = 1 / float(stream.guessed_rate or stream.average_rate or 25)
            expected = stream.frames or round((container.duration or 0) / av.time_base / self._interval)
        self.step, self.expected = stride * self._interval, -(-expected // stride) or None

    def __iter__(self) -> Generator[Frame, None, None]:
        self._count, self._end = 0, 0.0
        converter, origin, time = VideoReformatter(), None, -1.0
        with self._opened() as container:
            for frame in self._decoded(container):
                unit = frame.time_base or 0
                stamp = None if frame.best_effort_timestamp is None else frame.best_effort_timestamp * unit
                if stamp is not None and (origin is None or stamp - origin <= time):
                    if origin is not None:
                        self.note("The video's timestamps jump back. There, times go on from the frame before.")
                    origin = stamp - self._end
                if origin is None:
                    self.note("The video has no timestamps, so times come from its frame rate.")
                time = self._end if stamp is None or origin is None else float(stamp - origin)
                duration = float(frame.duration * unit) or self._interval
                if self.problems:
                    # The frames that damage has cost keep their numbers, by which box files refer to the later ones.
                    self._count += max(0, round((time - self._end) / self._interval))
                if self._count % self.stride == 0:
                    yield Frame.of(_upright(frame, converter), self._count, time=time, duration=self.stride * duration)
                self._count, self._end = self._count + 1, time + duration
        self.end = self._end
        if not self._count and not self.problems:
            self.problems.append(f"{self.file} has no frame that can be decoded.")

    def _opened(self) -> InputContainer:
        try:
            container = av.open(self.file.absolute(), container_options=CONTAINER_OPTIONS)
        except av.FFmpegError as error:
            raise UserError(
                f"{self.file} cannot be read as an image or a video ({error.strerror}). If cut short, copy it again."
            ) from error
        if not container.streams.video or container.format.name == "tty":
            container.close()
            raise UserError(f"{self.file} holds no video. Give an image, a folder of images or a video.")
        return container

    def _decoded(self, container: InputContainer) -> Iterator[av.VideoFrame]:
        stream = _main_stream(container)
        decoder, packets, whole_to = stream.codec_context, container.demux(stream), -math.inf
        decoder.thread_type, decoder.thread_count = "AUTO", self._threads
        while True:
            with _complaints() as complaints:
                try:
                    packet = next(packets, None)
                except av.FFmpegError as error:
                    packet = None
                    complaints.append(str(error.strerror))
            if complaints or (packet is not None and packet.is_corrupt):
                if not self.tolerant or packet is None:
                    # Of the frames that the decoder holds back, the later ones may follow a lost one.
                    held = self._decode(decoder, None) or []
                    yield from (own for own in held if own.pts is not None and own.pts <= whole_to)
                if self._breaks(complaints[0] if complaints else "a frame's data is incomplete"):
                    return
            if packet is None:
                return
            whole_to = whole_to if packet.dts is None else packet.dts + (packet.duration or 0)
            frames = self._decode(decoder, packet)
            # A recording that was cut from a stream begins with frames that refer to earlier ones.
            if frames is None and self._count and self._breaks("a frame cannot be decoded"):
                return
            for frame in frames or ():
                if frame.is_corrupt and self._breaks("a frame is damaged"):
                    return
                yield frame

    @staticmethod
    def _decode(
        decoder: av.VideoCodecContext, packet: "av.Packet[av.VideoStream] | None"
    ) -> list[av.VideoFrame] | None:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            return None

    def _breaks(self, cause: str) -> bool:
        """Records the damage. Returns whether to stop."""
        where = f"{self.file} breaks at frame {self._count}, {self._end:.2f} s: {cause.strip().rstrip('.')}."
        self.problems.append(where + " To read on past damage, pass --tolerant." * (not self.tolerant))
        return not self.tolerant


def _main_stream(container: InputContainer) -> av.VideoStream:
    """Not a cover picture."""
    stream = container.streams.best("video")
    return stream if isinstance(stream, av.VideoStream) else container.streams.video[0]


def _upright(frame: av.VideoFrame, converter: VideoReformatter) -> Array:
    pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """This thread's errors in FFmpeg's log. Some demuxers tell only there that a file is cut short."""
    found: list[str] = []
    level, skipping = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        # The second keeps the decoder's threads quiet meanwhile.
        with av.logging.Capture() as lines, av.logging.Capture(local=False):
            yield found
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skipping)
    found[:0] = [
        text for severity, name, text in lines if severity <= av.logging.ERROR and name not in av.codecs_available
    ]
