"""From a sweep folder's finished runs to its tables, plots and one self-contained HTML page."""

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Template
from PIL import Image
from tqdm import tqdm

from datamodules.errors import require, suggestion
from experiments.files import write_bytes, write_text
from experiments.reports.ablation import ablation_tables
from experiments.reports.comparison import FinishedRuns, compare
from experiments.reports.keypoints import keypoint_tables
from experiments.reports.picture import read_picture
from experiments.reports.plots import curves_plot
from experiments.reports.posture import posture_tables
from experiments.reports.tables import Table
from experiments.sweeping.manifest import Manifest, read_manifests, tables_lock

BUILDERS = {"ablation": ablation_tables, "keypoints": keypoint_tables, "posture": posture_tables}


@dataclass(frozen=True)
class Report:
    page: Path
    tables: list[Table]

    def describe(self, tables: Sequence[Table]) -> str:
        paths = f"Tables: {self.page.with_name('tables')}\nReport: {self.page}"
        return "\n" + "\n\n".join([*(table.text() for table in tables), paths])


def build_report(output: Path, split: str | None = None, grid: Sequence[str] = ()) -> Report:
    """Write the tables and the page.

    Args:
        split: The split of all tables. By default, each has the one that answers its question.
        grid: The rows to draw side by side, in place of the sweep files' choice.
    """
    require(read_manifests(output), f"{output} holds no sweep. Name the folder that has runs/ and sweeps/ in it.")
    with tables_lock(output):
        manifests = _with_grid(read_manifests(output), grid)
        finished = FinishedRuns(output, manifests)
        tables, sections = [], []
        page_suffix = "-test" if split == "test" else ""
        pictures: dict[Path, list[str]] = {}
        for manifest in tqdm(manifests, "Writing tables", leave=False, disable=None, delay=1):
            default_split = finished.get_default_split(manifest)
            table_split = split or default_split
            has_suffix = table_split != default_split or (split == "test" and manifest.table == "ablation")
            suffix = f"-{table_split}" if has_suffix else ""
            page_suffix = page_suffix or suffix
            rows = compare(manifest, finished.select(manifest, table_split))
            own = BUILDERS[manifest.table](manifest, rows, table_split, manifest.name + suffix)
            for table in own:
                texts = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
                for extension, text in texts.items():
                    write_text(output / "tables" / f"{table.name}.{extension}", text)
                for name, image in table.images.items():
                    write_bytes(output / "tables" / f"{name}.png", image)
            tables += own
            curves = curves_plot(rows, "mean_recall" if manifest.table == "posture" else "AP")
            drawn = own[-1].images.get(f"{own[-1].name}-grid")
            plots = _inline(own[-1].images[own[-1].name], "png"), _inline(curves, "png")
            sections.append((own, *plots, drawn and _inline(_as_jpeg(drawn), "jpeg")))
            for row in filter(lambda row: row.runs, rows):
                name = f"{manifest.name}: {row.name}, seed {next(iter(row.runs))}, {row.first.split}"
                pictures.setdefault(row.first.picture, []).append(name)
        template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
        contents = (("; ".join(names), read_picture(path)) for path, names in pictures.items())
        shown = [(caption, content and _inline(_as_jpeg(content), "jpeg")) for caption, content in contents]
        page = output / f"report{page_suffix}.html"
        write_text(page, template.render(title=output.resolve().name, sections=sections, pictures=shown))
    return Report(page, tables)


def _with_grid(manifests: list[Manifest], grid: Sequence[str]) -> list[Manifest]:
    names = [[row.name for row in manifest.rows if manifest.table == "ablation"] for manifest in manifests]
    known = [name for own in names for name in own]
    for name in grid:
        require(name in known, f"--grid: no table of COCO scores has the row {name}.{suggestion(name, set(known))}")
    return [
        replace(manifest, grid=[name for name in grid if name in own] or manifest.grid)
        for manifest, own in zip(manifests, names, strict=True)
    ]


def _as_jpeg(png: bytes) -> bytes:
    stream = io.BytesIO()
    with Image.open(io.BytesIO(png)) as image:
        image.convert("RGB").save(stream, "jpeg", quality=80)
    return stream.getvalue()


def _inline(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"
