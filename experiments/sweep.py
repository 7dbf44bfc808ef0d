"""Train the runs of one or more sweep files, and write their tables and a report. Run again, it does what is left."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jsonargparse import Namespace

from datamodules.errors import require
from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat, absolute_paths, add_settings, layered, read_config, resolve
from experiments.reports.text import aligned
from experiments.sweeping.grid import read_grid
from experiments.sweeping.staleness import Policy, is_stale, settle

if TYPE_CHECKING:
    from experiments.sweeping.plan import Plan


def sweep(arguments: Namespace, flags: Flat) -> Outcome:
    require(not (arguments.reuse and arguments.retrain), "Pass --reuse or --retrain, not both.")
    policy: Policy = "reuse" if arguments.reuse else "retrain" if arguments.retrain else "ask"
    flags = absolute_paths(layered(*map(read_config, arguments.configs or []), flags))
    output = Path(arguments.output) if arguments.output else None
    if arguments.join:
        return _join(arguments.files, output, flags)
    grids = [read_grid(name, flags.get("data.folds")) for name in arguments.files]
    from experiments.sweeping.plan import make_plan, select_stored_splits

    plan = make_plan(grids, flags, arguments.seeds, output, arguments.fitting)
    if policy != "retrain":
        plan = select_stored_splits(plan, arguments.seeds)
    print(*dict.fromkeys(f"Scale {table.scale}, data: {table.data}" for table in plan.manifests), sep="\n")
    print(*dict.fromkeys(note + "\n" for job in plan.jobs.values() for note in job.run.dataset.notes), sep="", end="")
    for job in plan.jobs.values():
        job.run.folder.require_free_for(job.run.identity)
    if arguments.dry_run:
        return Outcome(_counts(plan), _listing(plan))
    settle([job.run.folder for job in plan.jobs.values()], policy)
    print(_summary(plan), flush=True)
    return _carry_out(plan, arguments.backend, policy)


def _carry_out(plan: "Plan", backend: str, policy: Policy) -> Outcome:
    from experiments.reports.building import build_report
    from experiments.runs.tracking import may_upload_images
    from experiments.sweeping import agents, local, publishing

    news = {job.run.identity for job in plan.unfinished}
    plan.write_manifests({})
    failures = (agents.run_with_agents if backend == "wandb" else local.run_locally)(plan, policy)
    plan.write_manifests(failures)
    report = build_report(plan.output)
    own = [table for table in report.tables if table.sweep in {manifest.name for manifest in plan.manifests}]
    runs = [job.run for job in plan.jobs.values()]
    uploads_images = all(map(may_upload_images, runs))
    publishing.publish([table for table in own if table.whole], plan.output, runs[0].settings.wandb, uploads_images)
    if failures:
        print(f"Error: {len(failures)} run(s) failed. Their output is in {plan.output / 'logs'}.", file=sys.stderr)
    data = _counts(plan) | {"trained": len(news - failures.keys()), "failed": failures, "report": str(report.page)}
    return Outcome(data, report.describe(own), exit_code=int(bool(failures)))


def _join(sweeps: list[str], output: Path | None, flags: Flat) -> Outcome:
    from experiments.sweeping import agents

    settings = resolve([], flags)
    agents.require_online(settings.wandb)
    agents.check_can_join(sweeps, flags)
    agents.run_agents(sweeps, output, flags, [settings.trainer])
    return Outcome({"sweeps": sweeps}, "The sweeps have no more runs to hand out.")


def _counts(plan: "Plan") -> dict[str, int]:
    rows = sum(len(manifest.rows) for manifest in plan.manifests)
    return {"rows": rows, "runs": len(plan.jobs), "finished": len(plan.jobs) - len(plan.unfinished)}


def _summary(plan: "Plan") -> str:
    return "{rows} rows need {runs} runs, of which {finished} are finished, in {0}.".format(
        plan.output, **_counts(plan)
    )


def _listing(plan: "Plan") -> str:
    lines = [["Row", "Tables", "Run", "State"]]
    for identity, job in plan.jobs.items():
        folder = job.run.folder
        tables = [table.name for table in plan.manifests if any(identity in row.runs for row in table.rows)]
        state = "finished" if folder.finished else "begun" if folder.last.exists() else "to do"
        lines.append([job.name, ", ".join(tables), identity, state + ", by other code" * is_stale(folder)])
    return f"{aligned(lines)}\n{_summary(plan)}"


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.sweep", __doc__)
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("files", nargs="+", metavar="FILE", help="A sweep file, or a shipped one's name.")
    parser.add_argument(
        "--output", metavar="DIR", help="For runs, tables and the report. By default results/DATA-SCALE."
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="Train each row with N seeds, counted from --seed.")
    parser.add_argument("--backend", choices=["local", "wandb"], default="local", help="Who hands out the runs.")
    parser.add_argument("--join", action="store_true", help="Work for running W&B sweeps: FILE is ENTITY/PROJECT/ID.")
    parser.add_argument("--fitting", action="store_true", help="Leave out the tables that are not for this data.")
    parser.add_argument("--dry-run", action="store_true", help="List the runs and what is finished, and stop.")
    parser.add_argument("--reuse", action="store_true", help="Take runs that other model or data code made.")
    parser.add_argument("--retrain", action="store_true", help="Move such runs to DIR/replaced and train them again.")
    parser.add_argument("--config", dest="configs", action="append", metavar="FILE", help="Settings for every run.")
    add_settings(parser)
    return run_verb(parser, sweep, argv)


if __name__ == "__main__":
    sys.exit(main())
