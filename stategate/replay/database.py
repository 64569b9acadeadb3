"""Replay's reads of a database."""

import json
from functools import lru_cache

from stategate.agent.agent import Toolbox, body_for
from stategate.engine.bodies import unfit_data_refused
from stategate.errors import DefinitionError, Refusal
from stategate.gate.events import Looked
from stategate.gate.needs import Look
from stategate.graph.markers import marks
from stategate.graph.tools import ToolInfo
from stategate.graph.values import fact_json, restored
from stategate.jsondata import canonical
from stategate.ledger import Handles, is_handle
from stategate.storage.lent import Lent
from stategate.text import clip

_CACHED = 4096  # answers; a query costs more than a decision


class ReadBodies:
    """Answers the gate's reads with the agent's own bodies, if they need only the database."""

    def __init__(self, tools: Toolbox, connection: Lent) -> None:
        self._tools, self._connection = tools, connection
        self._cached = lru_cache(_CACHED)(self._read)

    def __call__(self, look: Look) -> Looked | None:
        return self._cached(look.tool, canonical(look.arguments))

    def _read(self, tool: ToolInfo, arguments: str) -> Looked | None:
        body = body_for(self._tools.bodies, tool.tool)
        kinds = list(body.parameters.values())[1:] if body else []
        # A hook needs the run, and without it a tenant's rows would look as if they were gone.
        if body is None or self._tools.begin or not (kinds and all(map(is_handle, kinds))):
            return None
        given = json.loads(arguments)
        try:
            with unfit_data_refused():
                call = restored(tool.tool, given)
                fact = Handles(self._connection).lend(
                    lambda h: body.function(call, *map(h.of, kinds)), body.limit
                )
        except Refusal as refusal:
            self._connection.rollback()  # PostgreSQL takes nothing more after a failed query
            return Looked(tool=tool.name, arguments=given, refusal=clip(str(refusal), 500))
        if type(fact) is not tool.result:
            raise DefinitionError(f"{body.place}: {tool.name} returned {type(fact).__name__}")
        result = fact_json(fact)
        return Looked(tool=tool.name, arguments=given, result=result, **marks(fact))
