"""The input with the raw results drawn on it, as a video or as images."""

from collections.abc import Callable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import ImageColor

from datamodules.errors import require
from datamodules.labels import Array
from experiments.inference import outputs
from experiments.inference.chain import Chain
from experiments.inference.poses import Frame
from experiments.reports.colours import class_colour
from experiments.reports.painting import PosePainter

TICKS = 90_000
ENCODING = {"preset": "ultrafast", "crf": "26"}


class Painter:
    def __init__(self, chain: Chain, cutoff: float) -> None:
        self.chain, self.cutoff = chain, cutoff
        self.pose_painter = PosePainter(chain.skeleton)
        self.class_colours = {name: ImageColor.getrgb(class_colour(at)) for at, name in enumerate(chain.categories)}

    def __call__(self, frame: Frame) -> Array:
        canvas, poses = frame.pixels.copy(), frame.poses
        width = max(1, round(max(poses.size) / 640))
        for box, keypoints, name, track in zip(poses.boxes, poses.keypoints, poses.classes, poses.tracks, strict=True):
            self.pose_painter.draw_pose(canvas, keypoints[:, :2], keypoints[:, 2] >= self.cutoff, width)
            boxed, colour = self.chain.boxes_from != "whole frame", self.class_colours.get(name, (255, 255, 255))
            left, top, *sides = box.clip(-(2**24), 2**24).round().astype(int).tolist()
            if boxed:
                cv2.rectangle(canvas, (left, top, *sides), colour, width + 1)
            if text := " ".join([str(track)] * bool(track and boxed) + [name] * self.chain.postures):
                font = (cv2.FONT_HERSHEY_SIMPLEX, 0.45 * width)
                (across, height), below = cv2.getTextSize(text, *font, width)
                cv2.rectangle(canvas, (left, top, across + 4, height + below), colour, cv2.FILLED)
                cv2.putText(canvas, text, (left + 2, top + height), *font, (0, 0, 0), width, cv2.LINE_AA)
        return canvas


def overlay_writer(folder: Path, paint: Painter, step: float | None, stack: ExitStack) -> Callable[[Frame], None]:
    """A video for a sequence, with frames `step` seconds apart as a rule."""
    if step:
        return VideoOverlay(folder / outputs.OVERLAY_VIDEO, paint, step, stack)

    def write(frame: Frame) -> None:
        name = frame.poses.file or f"{frame.poses.frame:06}"
        file = folder / outputs.OVERLAY_IMAGES / outputs.name_overlay(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        encoded, content = cv2.imencode(".jpg", cv2.cvtColor(paint(frame), cv2.COLOR_RGB2BGR))
        require(encoded, f"{name} is too large for a JPEG overlay. Pass --no-overlay.")
        try:
            file.write_bytes(content.tobytes())
        except OSError:
            file.unlink(missing_ok=True)
            raise

    return write


class VideoOverlay:
    """H.264 with the input's own times. It has the first frame's size, with odd sides grown by a pixel."""

    def __init__(self, file: Path, paint: Painter, step: float, stack: ExitStack) -> None:
        self.file, self.paint, self.step, self.stack = file, paint, step, stack
        self.stream: av.VideoStream | None = None
        self.last = -1

    def __call__(self, frame: Frame) -> None:
        width, height = frame.poses.size
        pixels = cv2.copyMakeBorder(self.paint(frame), 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        self.stream = self.stream or self._open(width + width % 2, height + height % 2)
        picture = av.VideoFrame.from_numpy_buffer(
            np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420), np.uint8), "yuv420p"
        )
        picture.pts = self.last = max(self.last + 1, round((frame.poses.time or 0) * TICKS))
        picture.time_base = Fraction(1, TICKS)
        self.container.mux(self.stream.encode(picture))

    def _open(self, width: int, height: int) -> av.VideoStream:
        self.container = container = self.stack.enter_context(av.open(self.file.absolute(), "w"))
        rate = max(Fraction(1 / self.step).limit_denominator(1001), Fraction(1, 1000))
        stream = container.add_stream(
            "libx264", rate, ENCODING, width=width, height=height, time_base=Fraction(1, TICKS)
        )
        self.stack.callback(lambda: container.mux(stream.encode()))
        return stream
