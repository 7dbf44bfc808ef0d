"""Train one cell of a sweep. Both back ends start this, and so does a bare `wandb agent`."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from datamodules.errors import UserError
from datamodules.files import read_json
from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat, layered, resolve
from experiments.runs.identity import code_fingerprint
from experiments.settings import Settings
from experiments.sweeping.grid import Cell, row_name
from experiments.sweeping.staleness import Policy, settle

MODULE = "experiments.sweeping.cell"
MACHINE_VARIABLE = "FAUNAPOSE_MACHINE"
MISMATCH_MESSAGE = (
    "The data, configs or code here differ from those that the sweep was started with. Make them the same."
)


def machine_environment(output: Path | None, flags: Flat) -> dict[str, str]:
    """Tells the cells on this machine where runs go, and which settings win over the sweep's."""
    return {MACHINE_VARIABLE: json.dumps({"output": output and str(output.absolute()), "flags": flags})}


def expectation(names: dict[str, str], policy: Policy) -> dict[str, Any]:
    """The parameter by which a cell knows that it has the sweep's data and code. `names` is by identity."""
    return {"expected": {"runs": names, "code": code_fingerprint(), "stale": policy}}


def resolve_cell(parameters: Flat, machine_flags: Flat) -> tuple[Cell, Settings]:
    cell = Cell.of({key: value for key, value in parameters.items() if key != "expected"}, "The sweep")
    return cell, resolve(cell.configs, layered(cell.values, machine_flags))


def check_expectation(parameters: Flat, identity: str) -> None:
    expected = parameters.get("expected")
    if expected and (identity not in expected["runs"] or expected["code"] != code_fingerprint()):
        raise UserError(MISMATCH_MESSAGE)


def train_cell(arguments: Namespace, _flags: Flat) -> Outcome:
    from experiments.runs import launch, tracking

    if not launch.is_first_process():
        return _train(Path(arguments.cell))
    with tracking.report_early_failure(Path(arguments.cell).parent):
        return _train(Path(arguments.cell))


def _train(parameters_path: Path) -> Outcome:
    from experiments.runs import launch, tracking, training
    from experiments.runs.membership import load_training_data
    from experiments.runs.run import Run
    from experiments.runs.suitability import lack
    from experiments.sweeping import remote

    parameters = read_json(parameters_path)
    machine = json.loads(os.environ.get(MACHINE_VARIABLE, "{}"))
    cell, settings = resolve_cell(parameters, machine.get("flags", {}))
    run = Run.within(machine.get("output") and Path(machine["output"]), settings, load_training_data(settings))
    name = row_name(cell, [] if cell.name else list(cell.values))
    if reason := lack(settings.model, run.dataset):
        # Only an agent asks for such a cell, and the server waits for its run to end.
        with tracking.open_run(
            replace(settings.wandb, name=name), run.folder.path.parent.with_name("logs"), notes=reason
        ):
            return Outcome({"skipped": reason}, f"Left out {name}: {reason}.")
    if not launch.is_first_process():
        training.train(run)
        sys.exit(0)

    policy: Policy = "ask"
    check_expectation(parameters, run.identity)
    if expected := parameters.get("expected"):
        name, policy = expected["runs"][run.identity], expected["stale"]
    run = replace(run, settings=replace(run.settings, wandb=replace(settings.wandb, name=name)))
    settle([run.folder], policy)
    if tracking.under_agent():
        print(f"Cell {name}")
        remote.fetch(settings.wandb, [run], policy)
    if not training.train(run) and tracking.under_agent():
        tracking.replay(run)
    return Outcome({"run": str(run.folder.path)}, f"Finished {run.folder.path}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser(MODULE, __doc__)
    parser.add_argument("--config", dest="cell", required=True, metavar="FILE", help="The cell's parameters, as JSON.")
    return run_verb(parser, train_cell, argv)


if __name__ == "__main__":
    sys.exit(main())
