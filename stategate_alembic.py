"""An Alembic plugin: a team's `revision --autogenerate` does not offer to drop Stategate's tables.

Alembic loads it in any environment that has Stategate installed, by its entry point. It stands
outside the package, so that a team's migrations import nothing else of Stategate.
"""

from typing import Any

from alembic.runtime.plugins import Plugin
from alembic.util import DispatchPriority, PriorityDispatchResult


def setup(plugin: Plugin) -> None:
    plugin.add_autogenerate_comparator(_leave_ours, "autogenerate", priority=DispatchPriority.LAST)


def _leave_ours(context: Any, upgrade: Any) -> PriorityDispatchResult:
    def is_ours(operation: Any) -> bool:
        name = getattr(operation, "table_name", None) or ""
        return name.startswith("stategate_") and name not in declared

    declared = {each.name for each in context.sorted_tables}
    upgrade.ops[:] = [each for each in upgrade.ops if not is_ours(each)]
    return PriorityDispatchResult.CONTINUE
