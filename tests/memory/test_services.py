import re
from pathlib import Path

import pytest

from stategate.errors import SetupError, TryLater
from stategate.memory import EndpointEmbedder, LocalEmbedder, Tavily, embedder_from_env
from tests.memory.parts import serving


def test_the_manuals_example_runs_on_the_real_local_model(monkeypatch, sqlite_url, capsys):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
    monkeypatch.setenv("STATEGATE_EMBEDDINGS", "local")
    try:
        LocalEmbedder().embed(["probe"])
    except SetupError as error:
        pytest.skip(f"the embedding model cannot be fetched: {error}")
    manual = (Path(__file__).parents[2] / "docs/memory.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", example) != []


def test_the_setting_chooses_the_embedder(monkeypatch, tmp_path):
    monkeypatch.delenv("STATEGATE_EMBEDDINGS")
    assert isinstance(embedder_from_env(), LocalEmbedder)
    monkeypatch.setenv("STATEGATE_EMBEDDINGS", "none")
    assert embedder_from_env() is None
    for setting, cause in [
        ("minilm", "Use none"),
        ("endpoint:small", "OPENAI_BASE_URL"),
        (f"local:{tmp_path}", "tokenizer.json"),
    ]:
        monkeypatch.setenv("STATEGATE_EMBEDDINGS", setting)
        with pytest.raises(SetupError, match=cause):
            embedder_from_env().embed(["x"])


def test_an_endpoint_is_asked_in_batches_and_may_answer_in_any_order(monkeypatch):
    def answer(body):
        rows = [{"index": n, "embedding": [int(text)]} for n, text in enumerate(body["input"])]
        return 200, {"data": rows[::-1]}

    with serving(answer) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("STATEGATE_EMBEDDINGS", "endpoint:small:v2")
        assert embedder_from_env().embed([*map(str, range(70))]) == [[n] for n in range(70)]
    assert [(path, body["model"]) for path, _, body in requests] == [
        ("/embeddings", "small:v2")
    ] * 2


def test_web_results_become_untrusted_knowledge():
    result = {"title": "Rates", "url": "https://example.org/r", "content": "Up.", "score": 0.9}
    with serving(lambda _: (200, {"results": [result]})) as (url, requests):
        [found] = Tavily("key", url).search("rates", limit=3)
    assert requests == [("/search", "Bearer key", {"query": "rates", "max_results": 3})]
    new = found.as_memory("ann")
    assert (new.text, new.source, new.trusted) == ("Rates\nUp.", result["url"], False)


@pytest.mark.parametrize("reply", [(401, {}), (200, {}), (200, {"data": [], "results": [1]})])
def test_a_bad_reply_is_a_clear_error(reply):
    with serving(lambda _: reply) as (url, _):
        with pytest.raises(SetupError, match="Check"):
            Tavily("key", url).search("x")
        with pytest.raises(SetupError, match="Check"):
            EndpointEmbedder("small", url).embed(["x"])


@pytest.mark.parametrize("status", [429, 500])
def test_a_busy_web_search_is_tried_again_and_does_not_blame_the_key(status):
    with serving(lambda _: (status, {})) as (url, _), pytest.raises(TryLater, match=f"{status}$"):
        Tavily("key", url).search("x")
