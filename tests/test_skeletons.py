from dataclasses import replace

import pytest

from datamodules.errors import UserError
from datamodules.skeletons import SHIPPED, load_skeleton, skeleton_for
from datamodules.skeletons.names import find_pairs, is_unnamed, spell_out


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("L_F_Paw", "left front paw"),
        ("R_EarBase", "right ear base"),
        ("l_hind_hock", "left hind hock"),
        ("Root of tail", "root of tail"),
        ("leftear", "left ear"),
        ("earR", "ear right"),
        ("Schnauze_ü", "schnauze ü"),
    ],
)
def test_names_are_spelt_out(name, words):
    assert spell_out(name) == words


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("nose LeftEar tail RightEar spine1 spine2", [(1, 3)]),
        ("paw_l paw_r eye", [(0, 1)]),
        ("nose tail", []),
        ("left_eye right_eye left_paw", []),
        ("left_eye right_eye lear rear", []),
        ("left_eye right_eye paw1LH paw2RH", []),
        ("left_eye right_eye paw1 paw2", []),
    ],
)
def test_pairs_are_found_only_beyond_doubt(names, pairs):
    assert find_pairs(names.split()) == pairs


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_pairs_agree_with_the_names(name):
    skeleton = load_skeleton(name)
    assert list(skeleton.pairs) == find_pairs(skeleton.keypoints)


def test_a_skeleton_is_recognised_in_another_order_and_spelling():
    shipped = load_skeleton("ap10k")
    names = [name.replace("left_", "L_").replace("right_", "R_") for name in reversed(shipped.keypoints)]
    found = skeleton_for(names)
    assert (found.name, found.sigmas) == ("ap10k", shipped.sigmas[::-1])
    assert found.keypoints[found.mirror[names.index("L_knee")]] == "R_knee"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keypoints: [a, b]\npairs: [[a, c]]", "c is not among its keypoints"),
        ("keypoints: [a, b]\npairs: [a, b]", "not a skeleton"),
        ("keypoints: [a, b]\nwords: {z: tail}", "z is not among"),
        ("keypoints: [a, b]\nsigmas: [0.1]", "one positive number for each"),
        ("keypoints: [a, b]\nsigma: [0.1, 0.1]", "unknown keys"),
        ("keypoints: [a, b, c]\npairs: [[a, b], [b, c]]", "share a keypoint"),
    ],
)
def test_bad_skeleton_files_are_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_skeleton(str(tmp_path / "mine.yaml"))


def test_placeholders_are_no_names():
    assert all(map(is_unnamed, ["3", "new-point-12", "bodypart1", "keypoint_4", "kpt 0", "new_part_1", "P7"]))
    assert not any(map(is_unnamed, ["spine1", "paw2LF", "鼻", "tail"]))


def test_words_give_pairs_and_survive_a_new_order_and_a_file(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("\ufeffkeypoints: [1, 2, nose]\r\nwords: {1: left ear, 2: right ear}\r\nsigmas: 0.05\r\n")
    skeleton = skeleton_for(["nose", "2", "1"], chosen=load_skeleton(str(file)))
    assert (skeleton.prompt_words, skeleton.mirror) == (["nose", "right ear", "left ear"], [0, 2, 1])
    for original in (skeleton, replace(skeleton, pairs=())):
        for template in (False, True):
            file.write_text(original.as_yaml(template))
            again = load_skeleton(str(file))
            assert (again.prompt_words, again.pairs, again.sigmas) == (
                original.prompt_words,
                original.pairs,
                (0.05,) * 3,
            )
