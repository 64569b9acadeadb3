"""Talking to language models. The HTTP client and the price list are imported on first use."""

from stategate.models.errors import ModelError
from stategate.models.model import Model
from stategate.models.prices import FREE, Price
