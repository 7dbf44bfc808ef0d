"""Runs that other model or data code made."""

from collections.abc import Iterable
from typing import Literal

from datamodules.errors import require
from experiments.runs.folder import RunFolder
from experiments.runs.identity import code_fingerprint

Policy = Literal["ask", "reuse", "retrain"]


def is_stale(folder: RunFolder) -> bool:
    if folder.finished:
        return folder.read_result()["code"] != code_fingerprint()
    return folder.last.exists() and folder.read_marker()["code"] != code_fingerprint()


def settle(folders: Iterable[RunFolder], policy: Policy) -> None:
    stale = [] if policy == "reuse" else [folder for folder in folders if is_stale(folder)]
    for folder in stale:
        require(
            policy == "retrain",
            f"{len(stale)} run(s), such as {folder.path}, were made by other model or data code. Pass --reuse to take "
            "them as they are, or --retrain to set them aside and train them again.",
        )
        with folder.locked():
            if is_stale(folder):
                print(f"Moved {folder.path} to {folder.set_aside()}.")
