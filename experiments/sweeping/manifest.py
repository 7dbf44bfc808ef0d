"""What a sweep leaves in its folder so that its table can be rebuilt: which runs make each row."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from datamodules.errors import UserError
from datamodules.files import read_json
from experiments.config import Flat
from experiments.files import write_json
from experiments.runs.folder import FORMAT, require_format


@dataclass(frozen=True)
class RowRuns:
    """A row's name, its values of the swept settings, and the identity of its run for each seed.

    Attributes:
        skipped: Why its model cannot be trained on this data. It then has no runs.
    """

    name: str
    values: Flat
    runs: list[str]
    skipped: str = ""


@dataclass(frozen=True)
class Manifest:
    """One sweep's table.

    Attributes:
        table: Its kind, which says what it shows.
        published: The paper's table that it regenerates.
        failures: Why each failed run failed, by identity.
        grid: The rows whose predictions are drawn side by side.
    """

    name: str
    description: str
    scale: str
    data: str
    seeds: list[int]
    reference: str
    table: str
    published: str | None
    rows: list[RowRuns]
    failures: dict[str, str] = field(default_factory=dict)
    grid: list[str] = field(default_factory=list)

    @property
    def identities(self) -> list[str]:
        return [identity for row in self.rows for identity in row.runs]


def tables_lock(output: Path) -> FileLock:
    """Sweeps that share a folder take turns at writing its manifests, tables and report."""
    return FileLock(output / "sweeps" / ".lock")


def write_manifest(output: Path, manifest: Manifest) -> None:
    with tables_lock(output):
        write_json(output / "sweeps" / f"{manifest.name}.json", {"format": FORMAT, **asdict(manifest)})


def read_manifests(output: Path) -> list[Manifest]:
    manifests = []
    for file in sorted(output.glob("sweeps/[!.]*.json")):
        content = read_json(file)
        require_format(content, file)
        del content["format"]
        try:
            manifests.append(Manifest(**content | {"name": file.stem, "rows": [RowRuns(**r) for r in content["rows"]]}))
        except (KeyError, TypeError) as error:
            raise UserError(f"{file} is damaged. Run its sweep again to rewrite it.") from error
    return manifests
