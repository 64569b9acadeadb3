"""How many of the model-written policies' promises the prover decides, and whether rightly."""

import argparse
import json
import sys
import time
from typing import Any

from benchmarks.policies.cases import Case, all_trades
from stategate.cli.console import print_table
from stategate.proof import check

_VERDICTS = ("proved", "refuted", "unknown", "wrong")


def measure(trade: str, case: Case) -> dict[str, Any]:
    started = time.process_time()
    report = check(case.graph())
    found = {each.name: each.status for each in report.promises}
    true, twin = found.get("true", "unknown"), found.get("twin", "unknown")
    return {
        "trade": trade,
        "case": case.true.__name__,
        "true": "wrong" if true == "refuted" else true,
        "twin": "wrong" if twin == "proved" else twin,
        "cpu_seconds": round(time.process_time() - started, 2),
    }


def main(arguments: list[str] | None = None) -> int:
    trades = all_trades()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.policies", description=__doc__)
    parser.add_argument("--only", choices=trades, metavar="TRADE", help=", ".join(trades))
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args(arguments)
    names = [options.only] if options.only else list(trades)
    rows = [measure(name, case) for name in names for case in trades[name].cases]
    verdicts = [row[side] for row in rows for side in ("true", "twin")]
    totals = {
        "promises": len(verdicts),
        **{verdict: verdicts.count(verdict) for verdict in _VERDICTS},
        "cpu_seconds": round(sum(row["cpu_seconds"] for row in rows), 2),
    }
    if options.json:
        print(json.dumps({"cases": rows, "totals": totals}, indent=2))
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
        print()
        print_table(list(totals), [list(totals.values())])
    return 1 if totals["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
