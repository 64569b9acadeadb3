"""Checking the whole journal, against itself and against a checkpoint."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TextIO

from sqlalchemy import Connection

from stategate.audit import checkpoints, raw
from stategate.audit.chains import Fault
from stategate.audit.inspection import CHUNK, Inspected, inspect, inspect_all
from stategate.chunking import chunked

MOST_FINDINGS = 100


@dataclass(frozen=True)
class Finding:
    """The first thing that is wrong with a run."""

    run_id: str
    workflow_id: str
    seq: int | None
    problem: str

    def __str__(self) -> str:
        run = (
            f"{self.workflow_id} (run {self.run_id})" if self.workflow_id else f"run {self.run_id}"
        )
        return f"{run}: {'' if self.seq is None else f'entry {self.seq} '}{self.problem}"


@dataclass
class Report:
    runs: int = 0
    entries: int = 0
    receipts: int = 0
    erased: int = 0  # entries
    pruned: int = 0  # runs
    forked: int = 0
    compared: int | None = None  # the runs in the checkpoint
    pruned_since: int = 0
    newest_pruned: datetime | None = None  # by the checkpoint, so a faked prune cannot move it
    damaged: int = 0
    findings: list[Finding] = field(default_factory=list)  # of the first damaged runs

    def add(self, run: Inspected, fault: Fault, workflow_id: str) -> None:
        self.damaged += 1
        if len(self.findings) < MOST_FINDINGS:
            name = str(run.chain.run_id)
            self.findings.append(Finding(name, workflow_id, fault.seq, fault.problem))


def verify(
    connection: Connection, checkpoint: Iterable[str] | None = None, write_to: TextIO | None = None
) -> Report:
    """`checkpoint` is an earlier one's lines. A new one is finished only if all is sound."""
    report, writer = Report(), checkpoints.Writer(write_to) if write_to else None
    with raw.any_bytes(connection):
        for run in inspect_all(connection):
            _count(report, run)
            if fault := run.first_fault():
                report.add(run, fault, run.workflow_id)
            elif writer:
                writer.add(run)
        if checkpoint is not None:
            _compare(connection, report, checkpoints.read(checkpoint))
    if writer and not report.damaged:
        writer.finish()
    return report


def _count(report: Report, run: Inspected) -> None:
    report.runs += bool(run.chain.entries)
    report.entries += run.chain.entries
    report.erased += run.chain.erased
    report.receipts += len(run.receipts)
    report.pruned += run.stub is not None
    report.forked += len(run.chain.tips) > 1 and not run.first_fault()


def _compare(connection: Connection, report: Report, marks: Iterable[checkpoints.Mark]) -> None:
    report.compared = 0
    for chunk in chunked(marks, CHUNK):
        report.compared += len(chunk)
        for mark, run in zip(chunk, inspect(connection, [m.run_id for m in chunk]), strict=True):
            fault = next(checkpoints.faults_since(mark, run), None)
            is_told = run.is_known and run.first_fault()
            if fault and not is_told:
                report.add(run, fault, mark.workflow_id)
            elif not fault and mark.written_at and not run.chain.entries:
                report.pruned_since += 1
                report.newest_pruned = max(mark.written_at, report.newest_pruned or mark.written_at)
