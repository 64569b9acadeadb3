"""Every name that is exported. The GenAI conventions are not stable, so they stand only here."""

SCOPE = "stategate"
CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# The conventions' operations, attributes and metrics.
INVOKE_AGENT = "invoke_agent"
CHAT = "chat"
EXECUTE_TOOL = "execute_tool"
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
OPENAI = "openai"  # the API that is spoken, whoever serves it
NATIVE_PROVIDERS = {
    "anthropic": "anthropic",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
}
AGENT = "gen_ai.agent.name"
AGENT_VERSION = "gen_ai.agent.version"
CONVERSATION = "gen_ai.conversation.id"
MODEL = "gen_ai.request.model"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
TOKEN_TYPE = "gen_ai.token.type"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL = "gen_ai.tool.name"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
ERROR = "error.type"
TOKEN_USAGE = "gen_ai.client.token.usage"
CALL_DURATION = "gen_ai.client.operation.duration"

# Our attributes.
RUN = "stategate.run.id"
STEP = "stategate.step"
STATE = "stategate.state"
OUTCOME = "stategate.outcome"
REASON = "stategate.reason"
RULE = "stategate.rule"
COST = "stategate.cost"
OFFERED = "stategate.offered"
BUDGET = "stategate.budget"
CHANGES = "stategate.changes"
REQUEST = "stategate.request"
ANSWER = "stategate.answer"
EFFECT_STATUS = "stategate.effect.status"
EFFECT_UNDO = "stategate.effect.undo"
VERDICT = "stategate.gate.verdict"
CAUSE = "stategate.gate.cause"
BY = "stategate.gate.by"
GUARDS_PASSED = "stategate.gate.guards_passed"

# Our metrics.
DENIALS = "stategate.denials"
MODEL_COST = "stategate.model.cost"
RUN_COST = "stategate.run.cost"
RUN_TOKENS = "stategate.run.tokens"
RUN_VALUE = "stategate.run.value"
RUNS_ENDED = "stategate.runs.ended"
RUNS_FROZEN = "stategate.runs.frozen"
RUNS_STALLED = "stategate.runs.stalled"
RUNS_INCOMPLETE = "stategate.runs.incomplete"
STEP_FAILURES = "stategate.step.failures"
FREEZES = "stategate.freezes"
APPROVAL_WAIT = "stategate.approval.wait"
