from dataclasses import replace

import cv2
import numpy as np
import pytest

from datamodules.dataset import read_dataset
from datamodules.frames import ScoringFrames, TrainFrames
from datamodules.labels import Photo
from datamodules.sampling import Draw
from datamodules.settings import DataSettings
from datamodules.synthetic.pens import render_clip


@pytest.fixture(scope="module")
def labels(pens):
    return read_dataset(DataSettings(root=str(pens))).split("all")


@pytest.fixture
def marked(labels, tmp_path):
    """A black frame with one pig, whose box is blue and whose left ear is a red dot."""
    y, x = np.mgrid[:256, :384]
    pixels = np.zeros((256, 384, 3), np.uint8)
    pixels[80:160, 140:260, 0] = 255
    pixels[..., 2] = 255 * np.exp(-((x - 180) ** 2 + (y - 110) ** 2) / 32)
    cv2.imwrite(str(tmp_path / "dot.png"), pixels)
    one = labels.of_photos([0])
    one = replace(one, **{name: column[:1] for name, column in one.columns.items()})
    keypoints = np.array([[[150, 140]] * 4 + [[180, 110], [240, 140]]], float)
    photos = (Photo(1, tmp_path / "dot.png", (384, 256)),)
    return replace(one, photos=photos, keypoints=keypoints, boxes=np.array([[139.5, 79.5, 120, 80]]))


def frames(labels, mosaic_epochs=1, **settings):
    return TrainFrames(labels, labels.classes, DataSettings(image_size=192, **settings), 32, True, mosaic_epochs)


@pytest.mark.parametrize("mosaic", [0.0, 1.0])
@pytest.mark.parametrize(("flip", "ear"), [(0.0, 4), (1.0, 5)])
def test_labels_move_with_the_pixels_and_a_flip_swaps_the_ears(marked, mosaic, flip, ear):
    samples, checked = frames(marked, mosaic=mosaic, flip=flip, rotation=0), 0
    for seed in range(20):
        sample = samples[Draw(0, seed)]
        image, size = sample.images[0].numpy(), np.array([192, 128])
        for box, (*point, _) in zip(sample.boxes.numpy(), sample.keypoints[:, ear].numpy(), strict=True):
            x, y = (point * size).round().astype(int)
            if 8 <= x < 184 and 8 <= y < 120:
                weights = image[y - 7 : y + 8, x - 7 : x + 8, 0].astype(float) ** 3
                offset = [np.average(axis, weights=weights) for axis in np.mgrid[-7:8, -7:8][::-1]]
                assert np.add([x, y], offset) == pytest.approx(point * size, abs=0.2)
                blue = cv2.floodFill((image[..., 2] > 190).astype(np.uint8), None, (int(x), int(y)), 2)[3]
                assert blue == pytest.approx(np.r_[(box[:2] - box[2:] / 2) * size, box[2:] * size], abs=1.6)
                checked += 1
    assert checked > 10


def test_mosaics_stop_at_their_epoch(labels):
    still = {"flip": 0, "zoom": 0, "shift": 0, "rotation": 0}
    plain = ScoringFrames(labels, 192, 32)[3].inputs
    assert frames(labels, **still)[Draw(3, 0, epoch=1)].images[0].equal(plain)
    assert not frames(labels, **still)[Draw(3, 0, epoch=0)].images[0].equal(plain)


def test_frames_are_padded_to_the_stride_and_batched_by_shape(labels):
    upright = replace(labels.photos[1], size=(100, 300))
    samples = ScoringFrames(replace(labels, photos=(labels.photos[0], upright, labels.photos[2])), 200, 64)
    assert (samples.alike(), samples[0].inputs.shape) == ([[0, 2], [1]], (192, 256, 3))


def test_rendered_pens_have_the_papers_postures_and_pigs_that_keep_their_identity(labels):
    assert np.bincount(labels.species_index) / len(labels.boxes) == pytest.approx([0.61, 0.10, 0.29], abs=0.06)
    assert 8 <= len(labels.boxes) / len(labels.photos) <= 12
    clip = [sorted(pigs, key=lambda pig: pig["track_id"]) for _, pigs in render_clip(12, np.random.default_rng(0))]
    centres = np.array([[np.add(pig["bbox"][:2], np.divide(pig["bbox"][2:], 2)) for pig in pigs] for pigs in clip])
    assert 1 < np.linalg.norm(np.diff(centres, axis=0), axis=-1).max() < 40
    assert [pig["posture"] for pig in clip[0]] != [pig["posture"] for pig in clip[-1]]
