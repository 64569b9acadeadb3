"""Real servers on this machine, fetched once, for demos, development and tests."""

from stategate.local.model import LocalModel
from stategate.local.temporal import TemporalServer, temporal_cli
