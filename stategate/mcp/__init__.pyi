from .server import FromEnv as FromEnv
from .server import McpServer as McpServer
from .tools import Pins as Pins
from .tools import Text as Text
