import csv
import io
import json

import pytest

from stategate.audit import explain, trace
from stategate.audit.export import COLUMNS, records, write_csv
from stategate.masking import Mask
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, raw_call
from tests.audit.office import errand, refund_run, reset

CARD = 'zq7731 "é" ' + "8" * 100


def exported(bench):
    return bench.database.read(lambda c: list(records(c)))


def test_a_secret_is_masked_before_it_is_marked_and_however_it_is_spelt(bench):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in CARD)
    run = errand(
        bench,
        call("no_such_tool", card="zq7731-never-marked"),
        raw_call("send", '{"card": "zq7731-cut-off'),
        raw_call("send", f'{{"card": "{escaped}", "memo": "fragile"}}'),
        note=f"Pay with {CARD}, please.",
    )
    entries = exported(bench)
    views = bench.database.read(lambda c: (explain(c, run.id), trace(c, "address:A-1")))
    shown = json.dumps(entries) + repr(views)
    assert "zq7731" not in shown
    assert "u007a" not in shown
    assert entries[0]["body"]["input"]["note"] == "Pay with •••, please."
    calls = [e["body"]["calls"][0]["arguments"] for e in entries if e["kind"] == "proposed"]
    assert calls == [{"card": "•••"}, "•••", {"card": "•••", "memo": "fragile"}]


def test_a_mask_covers_keys_numbers_short_secrets_and_cut_ones():
    mask = Mask(["123", "hunter2hunter2"], keys=True)
    assert mask({"hunter2hunter2": [123, 1234, True]}) == {"•••": ["•••", 1234, True]}
    assert mask('f(pin="123", order="O-1234")') == 'f(pin="•••", order="O-1234")'
    assert mask('f(key="hunter2hunt…, more…') == 'f(key="•••…, more…'


def test_every_fork_is_exported_and_the_current_one_is_marked():
    bench = Bench()
    run = refund_run(bench, 1)
    first = len(run.events)
    reset(bench, run, 1, "20.00")
    entries = exported(bench)
    assert sum(not each["current"] for each in entries) == first - 1
    assert [each["kind"] for each in entries if each["current"]][-1] == "ended"


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *(
            (each, f"'{each}")
            for each in ("=1+1", " @SUM(A1)", "-2+3", "+A1", "007", "1e5", "TRUE")
        ),
        ("\t=1", r"\u0009=1"),
        ("a;=1\x1b", r"a\u003b=1\u001b"),
        ("refund-T-1", "refund-T-1"),
    ],
)
def test_text_stays_text_in_a_spreadsheet(text, cell):
    file, body = io.StringIO(), {"note": f'{text}\n",é'}
    write_csv([dict.fromkeys(COLUMNS) | {"workflow_id": text, "body": body}], file)
    (row,) = csv.DictReader(io.StringIO(file.getvalue()))
    assert row["workflow_id"] == cell
    assert json.loads(row["body"]) == body
