"""One conversation, as each library would log it: a count, and a sale that fails."""

import json

import pytest

from stategate.replay import Problem, read_transcripts

ASK, PEN, STOCK = "Sell a pen", {"item": "pen"}, {"item": "pen", "left": 1}
STEPS = [("c1", "count_stock", json.dumps(STOCK), False), ("c2", "sell", "no", True)]
USER = {"role": "user", "content": ASK}


def log(first, step):
    return [first, *(message for each in STEPS for message in step(*each))]


def chat(id, name, result, failed):
    call = {"id": id, "function": {"name": name, "arguments": json.dumps(PEN)}}
    yield {"role": "assistant", "tool_calls": [call]}
    yield {"role": "tool", "tool_call_id": id, "content": "Error" if failed else result}


def responses(id, name, result, failed):
    yield {"type": "reasoning", "summary": []}
    yield {"type": "function_call", "id": "fc", "call_id": id, "name": name, "arguments": PEN}
    yield {"type": "function_call_output", "call_id": id, "output": "Error" if failed else result}


def anthropic(id, name, result, failed):
    use = {"type": "tool_use", "id": id, "name": name, "input": PEN}
    yield {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use]}
    reply = {"tool_use_id": id, "content": [{"type": "text", "text": result}], "is_error": failed}
    yield {"role": "user", "content": [{"type": "tool_result", **reply}]}


def langchain(id, name, result, failed):
    use = {"type": "tool_use", "id": id, "name": name, "input": PEN}
    yield {"type": "ai", "content": [use], "tool_calls": [{"id": id, "name": name, "args": PEN}]}
    status = "error" if failed else "success"
    yield {"type": "tool", "id": "m", "tool_call_id": id, "content": result, "status": status}


def pydantic_ai(id, name, result, failed):
    call = {"tool_name": name, "tool_call_id": id}
    yield {"kind": "response", "parts": [{"part_kind": "tool-call", "args": PEN, **call}]}
    kind = "retry-prompt" if failed else "tool-return"
    yield {"kind": "request", "parts": [{"part_kind": kind, "content": result, **call}]}


def vercel(id, name, result, failed):
    call = {"toolCallId": id, "toolName": name}
    yield {"role": "assistant", "content": [{"type": "tool-call", "input": PEN, **call}]}
    output = {"type": "error-text", "value": result} if failed else {"type": "json", "value": STOCK}
    yield {"role": "tool", "content": [{"type": "tool-result", "output": output, **call}]}


def vercel_ui(id, name, result, failed):
    end = {"state": "output-error"} if failed else {"state": "output-available", "output": STOCK}
    part = {"type": f"tool-{name}", "toolCallId": id, "input": PEN, **end}
    yield {"role": "assistant", "parts": [{"type": "step-start"}, part]}


def gen_ai(id, name, result, failed):
    call = {"type": "tool_call", "id": id, "name": name, "arguments": PEN}
    yield {"role": "assistant", "parts": [call]}
    reply = {"type": "tool_call_response", "id": id, "response": "Error" if failed else result}
    yield {"role": "tool", "parts": [reply]}


def flat(key, value):
    if not isinstance(value, dict | list):
        return {key: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, each in pairs for k, v in flat(f"{key}.{name}", each).items()}


def span(number, attributes, trace="t", **more):
    pairs = [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()]
    made = {"traceId": trace, "spanId": str(number), "startTimeUnixNano": f"{number}000000", **more}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [made | {"attributes": pairs}]}]}]}


def requests(step, attributes, trace=lambda n: "t"):
    """A span for each request to the model, the last first."""
    said = [*log(USER, step), {"role": "assistant", "content": "Sorry"}]
    return [span(n, attributes(said[:n], [said[n]]), trace(n)) for n in (5, 3, 1)]


def conventional(sent, answer):
    return {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps(answer)}


def openllmetry(sent, answer):
    found = flat("gen_ai.prompt", sent) | flat("gen_ai.completion", answer)
    return {key.replace(".function", ""): each for key, each in found.items()}


def openinference(sent, answer):
    found = {"openinference.span.kind": "LLM"}
    for side, messages in (("input", sent), ("output", answer)):
        found |= flat(f"llm.{side}_messages", [{"message": each} for each in messages])
    return {key.replace("calls.0", "calls.0.tool_call"): each for key, each in found.items()}


def execution(number, id, name, result, failed):
    given = {"name": name, "call.id": id, "call.arguments": json.dumps(PEN), "call.result": result}
    attributes = flat("gen_ai.tool", given) | {"gen_ai.operation.name": "execute_tool"}
    return span(number, attributes, status={"code": 2 * failed})


LANGCHAIN = log({"type": "human", "content": ASK}, langchain)
CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
PROMPT = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ASK}]}
EXECUTIONS = [execution(2, *STEPS[0]), execution(4, *STEPS[1])]
LOGS = {  # each as the lines of a file
    "responses": [log(USER, responses)],
    "a response": [{"input": ASK, "output": log(USER, responses)[1:]}],
    "anthropic": [{"system": "Sell.", "messages": log(USER, anthropic)}],
    "a message a line": log(USER, anthropic),
    "langchain": [{"messages": LANGCHAIN}],
    "langchain's dicts": [[{"type": each["type"], "data": each} for each in LANGCHAIN]],
    "langchain's dump": [[{"lc": 1, "id": [CLASSES[m["type"]]], "kwargs": m} for m in LANGCHAIN]],
    "pydantic ai": [log(PROMPT, pydantic_ai)],
    "vercel": [log(USER, vercel)],
    "vercel's ui": [log(USER, vercel_ui)],
    "gen_ai": requests(gen_ai, conventional),
    "gen_ai with tools' spans": requests(gen_ai, conventional) + EXECUTIONS,
    "a trace a request": requests(gen_ai, conventional, str),
    "openllmetry": requests(chat, openllmetry),
    "openinference": requests(chat, openinference),
}


def read(tmp_path, lines, **layout):
    (tmp_path / "log").write_text("\n".join(json.dumps(each, **layout) for each in lines))
    return list(read_transcripts(tmp_path / "log"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", LOGS)
def test_every_library_s_log_gives_the_same_calls_results_and_words(tmp_path, form, indent):
    (found,) = read(tmp_path, LOGS[form], indent=indent)
    count, sell = (call for message in found.messages for call in message.calls)
    assert [(c.tool, json.loads(c.arguments)) for c in (count, sell)] == [
        ("count_stock", PEN),
        ("sell", PEN),
    ]
    assert (json.loads(count.result), sell.result[:5]) == (STOCK, "Error")
    assert [each.text for each in found.messages if each.role == "user"] == [ASK]


def test_the_call_in_a_request_s_response_is_not_lost(tmp_path):
    response = {"choices": [{"message": next(chat(*STEPS[1]))}]}
    (found,) = read(tmp_path, [{"request": {"messages": [USER]}, "response": response}])
    assert found.messages[1].calls[0].tool == "sell"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ([{"role": "assistant", "content": [{"type": "act"}]}], "type 'act' is not understood"),
        ([{"role": "assistant", "content": [{"toolUse": PEN}]}], "not understood"),
        ([{"role": "assistant", "functionCall": PEN}], "'functionCall' is not understood"),
        ([USER, {"type": "item_reference"}], "message 1: its type 'item_reference'"),
        (log(USER, chat)[2:], "a call that the log lacks"),
        ({"events": []}, "a list of messages"),
        ([], "a list of messages"),
        ({"resourceSpans": [1]}, "no spans"),
        (span(1, {"http.method": "GET"}), "no span is a model's"),
        (span(1, {"gen_ai.operation.name": "chat"}), "lacks its messages"),
        (span(1, {"gen_ai.input.messages": '[{"role'}), "may have been cut"),
    ],
)
def test_what_is_not_understood_is_a_finding(tmp_path, line, cause):
    (found,) = read(tmp_path, [line])
    assert isinstance(found, Problem)
    assert cause in found.reason
