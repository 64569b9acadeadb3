"""Stand-ins for the Responses API, OpenAI's and Azure's."""

from openai.types.responses import response_create_params as params

from stategate.testing.scripted_wire import read_request
from tests.models.stand_ins import base
from tests.models.stand_ins.base import StandIn, event, require
from tests.models.stand_ins.typed import conform


class Responses(StandIn):
    name, key_header, suffix = "gpt-5.6", "authorization", "/v1"
    path = "/v1/responses"

    def model(self, name=None, **options):
        return super().model(name, api="responses", **options)

    def read(self, path, headers, body):
        require(path == self.path and body["model"] == "gpt-5.6", "no such path or model")
        streaming, whole = (
            params.ResponseCreateParamsStreaming,
            params.ResponseCreateParamsNonStreaming,
        )
        conform(body, streaming if body.get("stream") else whole)
        require(body.get("store") is False, "the stand-in stores nothing")
        has_reasoned = False
        for item in body["input"]:
            if item.get("type") == "reasoning":
                has_reasoned = item.get("encrypted_content") == base.digest(item["id"])
                require(has_reasoned, "reasoning is not stored, and its encrypted content is wrong")
            elif item.get("type") == "function_call":
                require(has_reasoned or "call_" not in item["call_id"], "a call lost its reasoning")
            elif item.get("role") == "assistant":
                require(item.get("phase") or item["content"] not in self.said, "phase was dropped")
            else:
                has_reasoned = False
        for tool in body.get("tools", ()):
            require(tool["parameters"].get("type") == "object", "a tool's schema is an object")
        return read_request(path, body)[1:]

    said = frozenset()

    def whole(self, body, text, calls, reason):
        self.said |= {text}
        thought = {"type": "reasoning", "id": f"rs_{len(self.requests)}", "summary": []}
        if "reasoning.encrypted_content" in body.get("include", ()):
            thought["encrypted_content"] = base.digest(thought["id"])
        message = {
            "type": "message",
            "role": "assistant",
            "phase": "commentary" if calls else "final_answer",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        called = [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in calls
        ]
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": [thought, *([message] if text else []), *called],
            "usage": {
                "input_tokens": base.FRESH + base.READ + base.WRITTEN,
                "output_tokens": base.GIVEN,
                "input_tokens_details": {
                    "cached_tokens": base.READ,
                    "cache_write_tokens": base.WRITTEN,
                },
            },
        }

    def stream(self, body, text, calls, reason):
        yield event({"type": "response.reasoning_summary_text.delta", "delta": base.THOUGHT})
        for word in base.words(text):
            yield event({"type": "response.output_text.delta", "delta": word})
        response = self.whole(body, text, calls, reason)
        yield event({"type": f"response.{response['status']}", "response": response})


class Azure(Responses):
    name, key_header, suffix = "azure:gpt-5.6", "authorization", "/"
    path = "/openai/v1/responses"
    model = StandIn.model
