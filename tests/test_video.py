"""Reading videos. Each frame shows its own number, in binary stripes."""

import struct
from fractions import Fraction
from itertools import accumulate

import av
import numpy as np
import pytest

from datamodules.errors import UserError
from experiments.inference.video import Video

TICK = Fraction(1, 1000)


def picture(number, width=96, height=64):
    pixels = np.random.default_rng(number).integers(110, 146, (height, width, 3), dtype=np.uint8)
    for bit in range(8):
        pixels[:24, 10 * bit : 10 * bit + 10] = 255 * (number >> bit & 1)
    return pixels


def number_in(pixels):
    return sum(int(pixels[12, 10 * bit + 5].mean() > 127) << bit for bit in range(8))


def write(file, count=60, times=None, size=(96, 64), codec="libx264", rotation=0, options=None):
    with av.open(file, "w", options=options) as container:
        clock = {"time_base": TICK} if times else {}
        layout = "yuv444p" if size[0] % 2 else "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(codec, 10, width=size[0], height=size[1], pix_fmt=layout, **clock)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(len(times) if times else count):
            stored = np.rot90(picture(number, *size[:: -1 if rotation % 180 else 1]), -rotation // 90)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored))
            if times:
                frame.pts, frame.time_base = times[number], TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def read(file, stride=1, tolerant=False):
    """What each frame shows, its number, its time, and the problems."""
    video = Video(file, stride, tolerant)
    rows = [(number_in(pixels), poses.frame, poses.time) for pixels, poses in video]
    return *map(list, zip(*rows, strict=True)), video.problems


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264", "猪舍 №1 %d.mov", "http:a.mp4"])
def test_each_frame_comes_once_with_its_time(name, tmp_path):
    shown, numbers, times, problems = read(write(tmp_path / name))
    assert (shown, numbers, problems) == (list(range(60)), list(range(60)), [])
    assert times == pytest.approx(np.arange(60) / 10)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_frame_rates_and_a_stride(suffix, tmp_path):
    stamps = list(accumulate([500, *np.random.default_rng(0).integers(5, 400, 39).tolist()]))
    shown, numbers, times, _ = read(write(tmp_path / f"a.{suffix}", times=stamps), stride=3)
    assert shown == numbers == list(range(0, 40, 3))
    assert times == pytest.approx((np.array(stamps[::3]) - 500) / 1000)


@pytest.mark.parametrize(("rotation", "size"), [(90, (64, 96)), (-90, (64, 96)), (180, (96, 64)), (0, (97, 63))])
def test_turned_and_odd_frames_come_upright_and_whole(rotation, size, tmp_path):
    frames = list(Video(write(tmp_path / "a.mp4", 12, size=size, rotation=rotation), 1, False))
    assert [number_in(frame.pixels) for frame in frames] == list(range(12))
    assert {frame.poses.size for frame in frames} == {(max(size), min(size))}


@pytest.mark.parametrize("claimed", [7, 5000])
def test_the_headers_frame_count_is_not_believed(claimed, tmp_path):
    file = write(tmp_path / "a.avi", codec="mjpeg")
    content = bytearray(file.read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        struct.pack_into("<I", content, content.index(chunk) + offset, claimed)
    file.write_bytes(content)
    assert Video(file, 1, False).expected == claimed
    shown, _, times, problems = read(file)
    assert (shown, times[-1], problems) == (list(range(60)), pytest.approx(5.9), [])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("share", [0.45, 0.5, 0.62])
def test_a_file_cut_short_gives_the_frames_before_and_says_where(name, share, tmp_path):
    file = write(tmp_path / name, options={"movflags": "faststart"} if name == "a.mp4" else None)
    file.write_bytes(file.read_bytes()[: round(share * file.stat().st_size)])
    shown, numbers, _, (problem,) = read(file)
    assert shown == numbers == list(range(len(shown)))
    assert 10 < len(shown) < 45
    assert f"breaks at frame {len(shown)}, {len(shown) / 10:.2f} s" in problem


def test_damage_in_the_middle_stops_the_reading_unless_it_is_tolerant(tmp_path):
    file = write(tmp_path / "a.mp4", codec="mjpeg")
    with av.open(file) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][30]
    content = file.read_bytes()
    file.write_bytes(content[:start] + bytes(size) + content[start + size :])
    shown, _, _, (problem,) = read(file)
    assert (shown, "frame 30, 3.00 s" in problem) == (list(range(30)), True)
    shown, numbers, times, problems = read(file, tolerant=True)
    assert numbers == shown
    assert (shown, len(problems)) == ([*range(30), *range(31, 60)], 1)
    assert times == pytest.approx(np.array(shown) / 10)


def test_times_go_on_where_two_recordings_are_joined(tmp_path):
    file = write(tmp_path / "a.ts", 20)
    file.write_bytes(2 * file.read_bytes())
    shown, _, times, _ = read(file, tolerant=True)
    assert (shown, times) == (2 * list(range(20)), pytest.approx(np.arange(40) / 10))


@pytest.mark.parametrize("name", ["a.mp4", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"frame,x,y\n" * 500], ids=["empty", "text"])
def test_other_files_are_refused(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="video"):
        Video(tmp_path / name, 1, False)
