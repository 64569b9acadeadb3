"""What Claude needs wherever it is served."""

from typing import Any

from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP as BUDGETS


def with_room_to_answer(settings: dict[str, Any], profile: dict[str, Any]) -> dict[str, Any]:
    """Older models take an effort as a budget of tokens, which has to be below the reply's cap."""
    effort = settings.get("thinking")
    if not effort or profile.get("anthropic_supports_adaptive_thinking", True):
        return settings
    most = min(BUDGETS[effort], settings["max_tokens"] - 1)
    fitting = [level for level, budget in BUDGETS.items() if budget <= most]
    return settings | {"thinking": max(fitting, key=BUDGETS.__getitem__, default=False)}


def binds_reasoning(profile: dict[str, Any]) -> bool:
    """Whether it refuses its reasoning once the system prompt, tools or messages before differ."""
    return bool(profile.get("anthropic_binds_thinking_blocks"))
