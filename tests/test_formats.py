import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from datamodules.dataset import read_dataset
from datamodules.photos import read_photo
from datamodules.settings import DataSettings
from experiments import dataset
from tests import exports
from tests.commands import ROOT, change_json, error_of, json_of


def splits_of(root):
    return read_dataset(DataSettings(root=str(root))).splits


def content_of(root):
    """Each photo's animals by its pixels, whatever the files' names and order."""
    found = {}
    for labels in splits_of(root).values():
        points = np.where(labels.labelled[..., None], labels.keypoints, np.nan)
        for index, photo in enumerate(labels.photos):
            found[read_photo(photo).tobytes()] = (
                points[labels.photo_index == index],
                labels.boxes[labels.photo_index == index],
            )
    return found


def assert_holds(root, made, boxes):
    found = content_of(root)
    assert sum(len(points) for points, _ in found.values()) == sum(len(frame.points) for frame in made)
    for frame in (frame for frame in made if len(frame.points)):
        np.testing.assert_allclose(found[frame.pixels.tobytes()][0], frame.points)
        if boxes:
            np.testing.assert_allclose(found[frame.pixels.tobytes()][1], frame.boxes)


def stamps(root):
    return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}


def report_of(root, capsys):
    capsys.readouterr()
    code = dataset.main([str(root), "--json"])
    return code, json.loads(capsys.readouterr().out)


def rewrite(root, pattern, change):
    for file in root.rglob(pattern):
        file.write_bytes(change(file.read_text("utf-8")).encode())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", exports.WITH_BOXES + exports.WITHOUT_BOXES)
def test_each_format_is_read_and_survives_a_round_trip(write, seed, tmp_path, capsys):
    most = 1 if write is exports.label_studio else 1 + seed
    root, made, file = tmp_path / "мои мыши", exports.frames(seed, most), tmp_path / "out/coco.json"
    write(root, made)
    before = stamps(root)
    assert_holds(root, made, write in exports.WITH_BOXES)
    first = json_of(dataset.main, [root, "--to-coco", file], capsys)
    boxes_from = "labels" if write in exports.WITH_BOXES else "keypoints" if most > 1 else "whole frame"
    assert (first["problems"], first["keypoints"], first["boxes_from"]) == ([], exports.NAMES, boxes_from)
    assert first["labelled_keypoints"] == sum((~np.isnan(frame.points)).sum() // 2 for frame in made)

    assert_holds(file, made, write in exports.WITH_BOXES)
    second = json_of(dataset.main, [file], capsys)
    assert all(first[key] == second[key] for key in second.keys() - {"format", "notes"})
    for name, labels in splits_of(root).items():
        again = splits_of(file)[name]
        assert again.skeleton == labels.skeleton
        assert all(np.array_equal(again.columns[key], labels.columns[key]) for key in ("boxes", "areas", "occluded"))
    assert (len(COCO(file).anns), stamps(root)) == (first["instances"], before)


def with_semicolons(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


SAVED_OTHERWISE = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
}
SHEETS = SAVED_OTHERWISE | {
    "empty first row": lambda text: ",,,\n" + text + ",,,\n",
    "semicolons": with_semicolons,
    "tabs": lambda text: text.replace(",", "\t"),
    "Windows paths": lambda text: text.replace("labeled-data/", "C:\\Users\\me\\labeled-data\\"),
    "a column of remarks": lambda text: text.replace("\n", ",checked\n"),
    "another case": lambda text: text.replace(".PNG", ".png"),
    "NaN": lambda text: text.replace(",,", ",NaN,").replace(",,", ",NaN,"),
}


@pytest.mark.parametrize(
    ("write", "pattern", "change"),
    [
        *(pytest.param(exports.lightning_pose, "*.csv", change, id=f"csv {name}") for name, change in SHEETS.items()),
        *(
            pytest.param(exports.yolo, "*.[ty][xa]*", change, id=f"yolo {name}")
            for name, change in SAVED_OTHERWISE.items()
        ),
        pytest.param(exports.yolo, "*.txt", lambda text: text.replace(".", ","), id="yolo decimal commas"),
        pytest.param(exports.yolo, "*.yaml", lambda text: text.replace("images/", "..\\images\\"), id="yolo Windows"),
        pytest.param(exports.coco, "*.json", SAVED_OTHERWISE["byte-order mark"], id="coco byte-order mark"),
        pytest.param(exports.coco, "*.json", lambda text: re.sub(r'id": (\d+)', r'id": "a\1"', text), id="string ids"),
        pytest.param(exports.coco, "*.json", lambda t: re.sub(r'id": (\d)', rf'id": {10**25}\1', t), id="huge ids"),
        pytest.param(exports.coco, "*.json", lambda text: text.replace('"bbox', '"area": 0, "bbox'), id="area 0"),
        pytest.param(exports.coco, "*.json", lambda text: text.replace("0, 0, 0", "null, null, 0"), id="null"),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_clean_result(write, pattern, change, tmp_path):
    made = exports.frames(most=2)
    write(tmp_path, made)
    rewrite(tmp_path, pattern, change)
    assert_holds(tmp_path, made, write in exports.WITH_BOXES)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("RGBA", "png"), ("P", "png"), ("CMYK", "jpg"), ("CMYK", "tif")]
)
def test_every_kind_of_photo_gives_its_colours(mode, suffix, tmp_path):
    made = exports.frames(count=1)
    exports.coco(tmp_path, made)
    photo = Image.new("RGB", made[0].size, (204, 102, 51)).convert(mode)
    photo.save(tmp_path / f"images/other.{suffix}")
    change_json(tmp_path / "labels.json", lambda content: content["images"][0].update(file_name=f"other.{suffix}"))
    pixels = read_photo(splits_of(tmp_path)["all"].photos[0])
    np.testing.assert_allclose(pixels, np.array(photo.convert("RGB")), atol=3)


def test_yolo_shares_are_of_the_upright_photo(tmp_path):
    made = exports.frames()
    exports.yolo(tmp_path, made)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(made[0].pixels)).save(tmp_path / "images/train" / made[0].name, exif=exif)
    assert_holds(tmp_path, made, boxes=True)


def test_all_problems_of_a_coco_folder_come_in_one_pass(tmp_path, capsys):
    made = exports.frames(count=12)
    exports.coco(tmp_path, made)

    def damage(content):
        animals = content["annotations"]
        animals[0]["keypoints"].pop()
        content["categories"].append({"id": 2, "keypoints": ["beak"]})
        animals[1]["image_id"], animals[2]["category_id"], animals[3]["id"] = 99, 7, 4
        animals[5]["bbox"][0], animals[6]["bbox"][2], content["images"][7]["width"] = float("nan"), -3, 500

    change_json(tmp_path / "labels.json", damage).rename(tmp_path / "train.json")
    (tmp_path / "val.json").write_text((tmp_path / "train.json").read_text()[:300])
    (tmp_path / "images" / made[8].name).unlink()
    (tmp_path / "images" / made[9].name).write_text("no photo")
    expected = [
        "train.json: annotation id 4 is used 2 times",
        "train.json: categories id 1 and id 2 have different keypoints",
        "train.json: annotation id 0: keypoints has 11 values where 12",
        "train.json: annotation id 1: image_id 99",
        "train.json: annotation id 2: category_id 7",
        r"train.json: annotation id 5: bbox is \[nan",
        "train.json: annotation id 6: bbox is .*-3",
        "val.json: not valid JSON",
        "train.json: image id 7: .* but the labels say",
        "train.json: image id 8: .* is missing",
        "train.json: image id 9: .* cannot be read",
    ]
    code, report = report_of(tmp_path, capsys)
    assert code == 1
    assert all(map(re.search, expected, report["problems"])), report["problems"]
    assert len(report["problems"]) == len(expected)
    assert "is not written" in error_of(dataset.main, [tmp_path, "--to-coco", tmp_path / "new.json"], capsys)
    assert not (tmp_path / "new.json").exists()


def test_all_problems_of_a_yolo_folder_come_in_one_pass(tmp_path, capsys):
    exports.yolo(tmp_path, exports.frames())
    good = "0 0.5 0.5 0.2 0.2" + " 0.5 0.5 2" * 4
    lines = [good[:-2], good.replace("0.", "10"), "3" + good[1:], good.replace("0.2", "-0.2"), good.replace("0.2", "x")]
    (tmp_path / "labels/train/img0.txt").write_text("\n".join(lines))
    (tmp_path / "images/train/img2.png").unlink()
    (tmp_path / "images/val/img4.png").write_text("")
    _, report = report_of(tmp_path, capsys)
    expected = ["line 1: it has 16 values where 17", "line 2: its coordinates are in pixels", "line 3: class 3"]
    expected += [
        "line 4: bbox is",
        "line 5: it must hold numbers",
        "img2.txt: its photo is missing",
        "img4.png cannot be",
    ]
    assert [sum(part in line for line in report["problems"]) for part in expected] == [1] * len(report["problems"])


def test_all_problems_of_a_sheet_come_in_one_pass(tmp_path, capsys):
    exports.lightning_pose(tmp_path, exports.frames())
    rows = [line.split(",") for line in (tmp_path / "CollectedData.csv").read_text("utf-8").splitlines()]
    rows[3][1], rows[4][2], rows[5][0], rows[6][0], rows[8] = (
        "",
        "12px",
        rows[3][0],
        "labeled-data/gone.png",
        rows[8][:4],
    )
    (tmp_path / "CollectedData.csv").write_text("\n".join(map(",".join, rows)), "utf-8")
    expected = [
        "4: nose has only one",
        "5: nose is .* 12px",
        "6: img0.png has a row",
        "9: it has 4 cells",
        "7: .* is missing",
    ]
    problems = report_of(tmp_path, capsys)[1]["problems"]
    assert [bool(re.search(f"csv: line {e}", line)) for e, line in zip(expected, problems, strict=True)] == [True] * 5


def test_what_a_sheet_leaves_out_is_told(tmp_path, capsys):
    made = exports.frames(most=2)
    exports.deeplabcut(tmp_path, made)
    exports.lightning_pose(tmp_path, made[:3])
    made[4].save(tmp_path / "labeled-data")
    rewrite(tmp_path, "CollectedData.csv", lambda text: text.replace("animal1", "single"))
    report = json_of(dataset.main, [tmp_path], capsys)
    told = ("in labeled-data are passed over", "belong to no animal", "1 photos have no row", "1 rows are empty")
    assert [part in note for part, note in zip(told, report["notes"], strict=False)] == [True] * 4
    assert (report["images"], report["instances"]) == (3, 2)


def two_sets(root):
    exports.yolo(root / "horses", exports.frames())
    exports.deeplabcut(root / "mice", exports.frames())


def mixed_decimals(root):
    exports.lightning_pose(root, exports.frames())
    rewrite(root, "*.csv", lambda text: re.sub(r";(\d+),(\d+)", ";1.234", with_semicolons(text), count=1))


def only_h5(root):
    exports.deeplabcut(root, exports.frames())
    (sheet := root / "labeled-data/day 2/CollectedData_me.csv").rename(sheet.with_suffix(".h5"))


def cut_sleap(root):
    exports.sleap(root, exports.frames())
    (root / "labels.pkg.slp").write_bytes((root / "labels.pkg.slp").read_bytes()[:3000])


def code_in_yaml(root):
    exports.yolo(root, exports.frames())
    rewrite(root, "*.yaml", lambda text: text + "download: !!python/object/apply:os.getcwd []")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (two_sets, r"more than one data set.*data.yaml \(YOLO\).*mice \(DeepLabCut\)"),
        (mixed_decimals, "line 4: nose is 1.234 and .* decimal commas"),
        (only_h5, "CollectedData_me.h5 has no CSV"),
        (cut_sleap, "labels.pkg.slp: not a whole SLEAP file"),
        (code_in_yaml, "data.yaml: not valid YAML"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(write, message, tmp_path, capsys):
    write(tmp_path / "data")
    assert re.search(message, error_of(dataset.main, [tmp_path / "data"], capsys))


def test_a_sleap_video_is_found_beside_its_labels_and_a_url_is_not_followed(tmp_path, capsys):
    import sleap_io

    skeleton, shades = sleap_io.Skeleton(list(exports.NAMES)), np.arange(0, 240, 30, dtype=np.uint8)
    sleap_io.save_video(
        shades[:, None, None, None] * np.uint8([1, 0, 0]) + np.zeros((64, 64, 3), np.uint8), tmp_path / "a.mp4"
    )
    for stated in ("D:/lab/a.mp4", "http://127.0.0.1:9/b.mp4"):
        video = sleap_io.Video(stated, open_backend=False)
        animal = [[sleap_io.Instance.from_numpy(np.arange(8.0).reshape(4, 2) * 5, skeleton)] for _ in range(2)]
        labelled = [sleap_io.LabeledFrame(video, index, own) for index, own in zip((5, 2), animal, strict=True)]
        sleap_io.save_slp(sleap_io.Labels(labelled), str(tmp_path / "labels.slp"))
        if "http" not in stated:
            colours = [read_photo(photo).mean(axis=(0, 1)) for photo in splits_of(tmp_path)["all"].photos]
            np.testing.assert_allclose(colours, [[150, 0, 0], [60, 0, 0]], atol=8)
    assert "b.mp4 is missing" in error_of(dataset.main, [tmp_path], capsys)


def test_leaks_fail_the_check_and_stray_keypoints_are_told(tmp_path, capsys):
    made = exports.frames()
    made[0].points[0, 0], made[1].boxes[0] = (900, 10), (1, 1, 3, 3)
    exports.roboflow(tmp_path, made)
    code, report = report_of(tmp_path, capsys)
    assert (code, [line.split("json: ")[1][:45] for line in report["problems"]]) == (
        0,
        ["annotation id 0: far outside its image: nose.", "annotation id 1: far outside its box: nose, l"],
    )
    shutil.copy(tmp_path / "train" / made[2].name, tmp_path / "valid" / made[4].name)
    change_json(tmp_path / "valid/_annotations.coco.json", lambda content: content["images"][0].update(width=None))
    assert "(img4.png) in val is the same photo as" in error_of(dataset.main, [tmp_path], capsys)


def test_nothing_takes_the_place_of_a_users_file(tmp_path, capsys):
    root = tmp_path / "data"
    exports.coco(root, exports.frames())
    before = stamps(root)
    for flag, name in (
        ("--to-coco", "labels.json"),
        ("--preview", "images/img0.png"),
        ("--to-skeleton", "labels.json"),
    ):
        assert "exists" in error_of(dataset.main, [root, flag, root / name], capsys)
    assert stamps(root) == before
    for _ in range(2):
        json_of(dataset.main, [root, "--preview", tmp_path / "a.png", "--to-coco", tmp_path / "a.json"], capsys)


CAPPED = """
import resource, sys
from experiments import dataset
from experiments.checking import survey
import psutil
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
sys.exit(min(dataset.main([root]) for root in sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    roots = {name: tmp_path / name for name in ("file", "pixels", "keypoints", "aliases", "points")}
    for name, root in roots.items():
        (exports.yolo if name in ("keypoints", "aliases") else exports.coco)(root, exports.frames())
    with (roots["file"] / "labels.json").open("r+b") as stream:
        stream.truncate(2**30 + 1)
    Image.new("1", (17_000, 15_000)).save(roots["pixels"] / "images/img0.png")
    rewrite(roots["keypoints"], "*.yaml", lambda text: text.replace("- 4\n", "- 4000000000\n"))
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    (roots["aliases"] / "data.yaml").write_text(f"a0: &a0 x\n{laughs}names: *a12\ntrain: images")

    def inflate(content):
        content["categories"][0]["keypoints"] = list(map(str, range(1000)))
        content["annotations"] = [{}] * 100_001

    change_json(roots["points"] / "labels.json", inflate)
    done = subprocess.run([sys.executable, "-c", CAPPED, *roots.values()], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, ["limit of" in line for line in done.stderr.splitlines()]) == (1, [True] * 5), done.stderr
