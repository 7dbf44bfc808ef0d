import base64
import io
import re
import shutil
from statistics import fmean, stdev

import numpy as np
import pytest
from PIL import Image

from benchmarks.report import fill_runs, write_labels
from experiments import report, sweep
from experiments.files import write_json
from experiments.reports.published import published_rows
from experiments.sweeping.grid import read_grid
from experiments.sweeping.plan import make_plan
from tests.commands import change_json, error_of, in_this_process, json_of, read, records, sweep_flags, write_sweep


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp("labels") / "animals", 150)


@pytest.fixture
def table(labelled, tmp_path):
    """Reports on runs whose predictions are the labels with noise, given by row name."""

    def build(noises, seeds=3, data=labelled):
        rows = [{"name": name, "model.context_length": index + 1} for index, name in enumerate(noises)]
        grid = read_grid(str(write_sweep(tmp_path, {"row": {"values": rows}})))
        plan = make_plan([grid], {"data.root": str(data)}, seeds, tmp_path)
        fill_runs(plan, list(noises.values()) * seeds)
        assert report.main([str(tmp_path)]) == 0
        return plan, (tmp_path / "tables/mine.md").read_text()

    return build


def test_only_a_row_whose_interval_excludes_zero_is_bold(table, tmp_path):
    plan, markdown = table({"base": 0.05, "same": 0.05, "better": 0.02, "worse": 0.1})
    assert re.findall(r"^\| \*\*(\w+)", markdown, re.M) == ["better"]
    assert re.findall(r"^\\textbf{(\w+)}", (tmp_path / "tables/mine.tex").read_text(), re.M) == ["better"]
    assert "Scale paper, animals (synthetic), val, mean ± standard deviation of 3 seeds" in markdown
    assert "With one seed" not in markdown
    base, same, better, worse = records(tmp_path)
    assert float(worse["high"]) < 0 < float(better["low"])
    assert float(same["low"]) < 0 < float(same["high"])
    scores = [plan.jobs[run].run.folder.read_result()["metrics"]["val"]["AP"] for run in plan.manifests[0].rows[2].runs]
    found = [float(better[key]) for key in ("AP", "AP_sd", "difference")]
    assert found == pytest.approx([fmean(scores), stdev(scores), fmean(scores) - float(base["AP"])])


def test_the_reference_can_win_and_one_seed_says_what_is_left_out(table):
    _, markdown = table({"base": 0.02, "worse": 0.1}, seeds=1)
    assert re.findall(r"^\| \*\*(\w+)", markdown, re.M) == ["base"]
    assert "With one seed an interval leaves out the variation between trainings" in markdown


def test_missing_seeds_and_other_photos_are_told(table, tmp_path):
    plan, _ = table({"base": 0.05, "short": 0.05, "elsewhere": 0.05}, seeds=2)
    _, short, elsewhere = ([plan.jobs[run].run.folder for run in row.runs] for row in plan.manifests[0].rows)
    short[1].result.unlink()
    for folder in elsewhere:
        result = folder.read_result()
        result["data"]["split_fingerprints"]["val"] = "other"
        write_json(folder.result, result)
    assert report.main([str(tmp_path)]) == 0
    found = [(record["status"], bool(record["low"])) for record in records(tmp_path)]
    assert found == [("finished", False), ("1 of 2 not finished", True), ("finished", False)]


def test_names_stay_text(table, tmp_path):
    _, markdown = table({"=1+1": 0.05, "<script>$\\x$ | 5% é_": 0.05}, seeds=1)
    assert r"\<script\>\$\\x\$ \| 5% é\_" in markdown
    assert records(tmp_path)[0]["row"] == "'=1+1"
    latex = r"\textless{}script\textgreater{}\$\textbackslash{}x\$ \textbar{} 5\% é\_"
    assert latex in (tmp_path / "tables/mine.tex").read_text()
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_a_moved_folder_gives_the_same_tables_and_a_page_that_stands_alone(swept, tmp_path, capsys):
    moved = shutil.copytree(swept, tmp_path / "moved", ignore=shutil.ignore_patterns("tables", "*.html", "*.ckpt"))
    assert len(json_of(report.main, [moved], capsys)["tables"]["factorial"]) == 8
    assert (moved / "tables/losses.md").read_text() == (swept / "tables/losses.md").read_text()
    assert "| Row | L_S | L_Q | A | AP | AP50 | AP75 | APM | APL | AR |" in (moved / "tables/losses.md").read_text()
    page = (moved / "report.html").read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("data:image/jpeg") == len(list(moved.glob("runs/*")))
    assert json_of(report.main, [moved, "--split", "test"], capsys)["tables"]["losses-test"][0]["split"] == "test"
    assert "holds no sweep" in error_of(report.main, [moved / "runs"], capsys)


def test_published_figures_need_the_papers_data_and_scale(swept, tmp_path):
    ours = read(next(swept.glob("runs/*/result.json")))
    data = ours["data"] | {"synthetic": False, "photos": {"train": 7015, "val": 1000, "test": 2000}}
    papers = ours | {"scale": "paper", "data": data}
    for name in ("losses", "prompts", "context-length"):
        assert list(published_rows(name, [papers])) == list(read_grid(name).rows)
    for other in (
        {"scale": "cpu"},
        {"data": data | {"synthetic": True}},
        {"data": data | {"photos": {"train": 99, "val": 9}}},
    ):
        assert not published_rows("prompts", [papers, papers | other])

    assert "Published" not in (swept / "tables/prompts.md").read_text()
    output = shutil.copytree(swept, tmp_path / "out")
    for file in output.glob("runs/*/result.json"):
        result = read(file)
        write_json(
            file, result | {"scale": "paper", "data": data | {"photos": ours["data"]["photos"] | {"train": 8000}}}
        )
    assert report.main([str(output)]) == 0
    assert [record["published_AP"] for record in records(output, "prompts")] == ["73.6", "73.9", "74.1", "74.2"]


@pytest.mark.parametrize(("video_count", "winners"), [(3, []), (12, ["better"])])
def test_intervals_resample_videos_and_too_few_give_no_winner(video_count, winners, table, labelled, tmp_path):
    def name_videos(content):
        for image in content["images"]:
            image["video_id"] = f"val {image['id'] % video_count}"

    data = shutil.copytree(labelled, tmp_path / "data")
    change_json(data / "annotations/val.json", name_videos)
    _, markdown = table({"base": 0.1, "better": 0.02}, seeds=1, data=data)
    assert re.findall(r"^\| \*\*(\w+)", markdown, re.M) == winners
    assert ("paired over 12 videos" if winners else "equivalent of 3.0 independent videos") in markdown
    assert float(records(tmp_path)[1]["difference"]) > 10


@pytest.mark.parametrize("truncates", [False, True])
def test_missing_or_damaged_files_of_one_run_do_not_stop_a_report(truncates, stored):
    for name in ("predictions.png", "metrics.csv", "matches-val.npz", "examples-val.npz"):
        path = stored / "sweep/runs/7d911a0c31c1" / name
        path.write_bytes(b"epoch\n\x00cut") if truncates else path.unlink()
    assert report.main(["sweep", "--grid=CLAMP", "--grid=Dynamic prompts"]) == 0
    assert "| +0.40 (no interval) |" in (stored / "sweep/tables/demo.md").read_text()
    assert (stored / "sweep/report.html").read_text().count("no readable picture") == 1


def assert_page_shows(page, picture):
    """The last image of a page is the last row's picture, as a JPEG."""
    content = base64.b64decode(re.findall(r'data:image/jpeg;base64,([^"]*)', page.read_text())[-1])
    shown, expected = (np.asarray(Image.open(file).convert("RGB"), float) for file in (io.BytesIO(content), picture))
    assert np.abs(shown - expected).mean() < 4


def test_a_table_tested_on_a_species_reports_test_and_each_page_shows_its_split(rendered, tmp_path, capsys):
    sweep_file = write_sweep(tmp_path, {"data.test_species": {"value": "prowler"}})
    with in_this_process():
        assert sweep.main([str(sweep_file), *sweep_flags(rendered, tmp_path)]) == 0
    (run,) = tmp_path.glob("runs/*")
    (record,) = records(tmp_path)
    assert (record["split"], float(record["AP"])) == ("test", read(run / "result.json")["metrics"]["test"]["AP"])
    assert "(synthetic), test, one seed" in (tmp_path / "tables/mine.md").read_text()
    assert_page_shows(tmp_path / "report.html", run / "predictions-test.png")
    for split, picture in (("val", "predictions.png"), ("test", "predictions-test.png")):
        assert (
            json_of(report.main, [tmp_path, "--split", split], capsys)["tables"][f"mine-{split}"][0]["split"] == split
        )
        assert_page_shows(tmp_path / f"report-{split}.html", run / picture)


def test_a_row_without_a_test_split_is_marked_beside_one_that_is_tested_on_a_species(data, tmp_path):
    (data / "annotations/test.json").unlink()
    sweep_file = write_sweep(tmp_path, {"data.test_species": {"values": [None, "prowler"]}})
    with in_this_process():
        assert sweep.main([str(sweep_file), *sweep_flags(data, tmp_path)]) == 0
    assert [record["split"] for record in records(tmp_path)] == ["val", "test"]
    assert "None has no test split, so its row is on val" in (tmp_path / "tables/mine.md").read_text()
