"""A file of every run's heads, to keep where the database's writers cannot reach.

It is JSON Lines: a header, a line for each run, and the count of runs.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TextIO

from stategate.audit.chains import Fault
from stategate.audit.inspection import Inspected
from stategate.audit.raw import GARBAGE
from stategate.audit.seals import SHORT, changed_receipts, hashes_of
from stategate.errors import InputError
from stategate.jsondata import Record

_HEADER = {"format": "stategate-checkpoint", "version": 1}


class Mark(Record):
    """One run as it was."""

    run_id: str
    workflow_id: str
    heads: dict[str, int]  # the last hash and position of each fork
    written_at: datetime | None  # None for a run that was pruned already
    receipts: dict[int, str]


def mark_of(run: Inspected) -> Mark:
    tips = run.chain.tips
    return Mark(
        run_id=run.chain.run_id,
        workflow_id=run.workflow_id,
        heads={name: link.seq for name, link in tips.items()},
        written_at=max((link.at for link in tips.values() if link.at), default=None),
        receipts=hashes_of(run.receipts),
    )


def faults_since(mark: Mark, run: Inspected) -> Iterator[Fault]:
    sealed, taken = run.seal.entries, {link.seq for link in run.chain.links.values()}
    if not (run.chain.entries or run.stub):
        yield Fault("the whole run was removed since the checkpoint")
    for head, seq in mark.heads.items():
        if head in run.chain.links or head[:SHORT] in sealed:
            continue
        if seq in taken or run.stub:
            yield Fault("is not as at the checkpoint: it or an earlier one was rewritten", seq)
        else:
            last = max((each for each in taken if type(each) is int and each < seq), default=0)
            yield Fault("and all after it were removed since the checkpoint", last + 1)
    yield from changed_receipts(mark.receipts, hashes_of(run.receipts), "the checkpoint")


class Writer:
    def __init__(self, file: TextIO) -> None:
        self._file, self._runs = file, 0
        print(json.dumps(_HEADER), file=file)

    def add(self, run: Inspected) -> None:
        print(json.dumps(mark_of(run).model_dump(mode="json")), file=self._file)
        self._runs += 1

    def finish(self) -> None:
        print(json.dumps({"runs": self._runs}), file=self._file)


def read(lines: Iterable[str]) -> Iterator[Mark]:
    rest, count = iter(lines), 0
    try:
        if json.loads(next(rest, "null")) != _HEADER:
            raise _refused("it does not begin as one of version 1 does")
        for line in rest:
            fields = json.loads(line)
            if fields == {"runs": count} and not any(each.strip() for each in rest):
                return
            yield Mark.model_validate(fields)
            count += 1
    except GARBAGE:
        raise _refused(f"it is damaged after {count} runs") from None
    raise _refused("its end is missing")


def _refused(cause: str) -> InputError:
    return InputError(
        f"the checkpoint cannot be used: {cause}. Give a whole file from --write-checkpoint"
    )
