"""Views of the journal for whoever asks why. None needs a model, Temporal or an agent's code."""

from stategate.audit.explanation import explain
from stategate.audit.graph import Graph
from stategate.audit.tracing import Trace, trace
