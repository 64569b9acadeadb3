// It prints each piece of text as it comes, so that the scripted model can keep pace.
const assert = require("node:assert/strict");
const { HttpAgent, buildResumeArray } = require("@ag-ui/client");

const [url, token, input] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}`, "Stategate-Input": input };
const texts = (agent) => agent.messages.map((each) => each.content);

async function main() {
  const agent = new HttpAgent({ url, headers });
  agent.subscribe({ onTextMessageContentEvent: ({ event }) => console.log(event.delta) });

  agent.addMessage({ id: "one", role: "user", content: "A seat" });
  await agent.runAgent();
  assert.deepEqual(texts(agent), ["A seat", "Which seat?"]);

  agent.addMessage({ id: "two", role: "user", content: "Seat 7" });
  await agent.runAgent();
  assert.deepEqual(texts(agent), ["A seat", "Which seat?", "Seat 7"]);
  const [asked] = agent.pendingInterrupts;
  assert.match(asked.message, /7/);

  const yes = { [asked.id]: { status: "resolved", payload: { approved: true } } };
  const resume = buildResumeArray(agent.pendingInterrupts, yes);
  const whole = ["A seat", "Which seat?", "Seat 7", "It is yours."];
  for (const _ of ["once", "again"]) {
    await agent.runAgent({ resume });
    assert.deepEqual([texts(agent), agent.pendingInterrupts], [whole, []]);
  }

  // A page that was loaded again, with nothing or with only its last message.
  for (const initialMessages of [[], [agent.messages[2]]]) {
    const reloaded = new HttpAgent({ url, headers, threadId: agent.threadId, initialMessages });
    await reloaded.runAgent();
    assert.deepEqual(texts(reloaded), whole);
  }
}

main();
