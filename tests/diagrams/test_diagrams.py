import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stategate.diagrams import Link, Node, Picture, picture_of, to_mermaid, to_svg
from stategate.diagrams.layout import lay_out
from stategate.graph.faults import rules_of
from statemachines.refund import RefundGraph

RULES = rules_of(RefundGraph)
PATH = ["IDLE", "ANALYZING", "VALIDATING", "AWAITING_HUMAN_APPROVAL"]
MARKUP = '"]|</text><b x="1">&amp; `*a*` _b_ %%{x}%%'


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall("{*}text")]


def test_the_picture_tells_states_apart_and_marks_the_path():
    picture = picture_of(RULES, PATH, events={"review"})
    nodes = {node.id: node for node in picture.nodes}
    assert [name for name, node in nodes.items() if node.taken] == PATH
    assert [name for name, node in nodes.items() if node.current] == PATH[-1:]
    looks = {(nodes[name].tone, nodes[name].final) for name in [*PATH, "COMMITTED", "DECLINED"]}
    assert looks == {("plain", False), ("waiting", False), ("good", True), ("muted", True)}
    assert [link.label for link in picture.links if link.taken] == [
        "fetch_ticket_details",
        "query_ledger\n+ check_policy_limits",
        "request_supervisor_review",
    ]


def test_a_transition_that_may_not_have_been_taken_is_not_marked():
    assert sum(link.taken for link in picture_of(RULES, PATH).links) == 2


def test_both_formats_name_every_state_tool_and_guard():
    guards = {guard.name for guard in RULES.guards}
    picture = picture_of(RULES)
    for text in (to_mermaid(picture), " ".join(texts(to_svg(picture)))):
        assert {*RULES.nodes, *RULES.tools, *guards} <= set(re.findall(r"\w+", text))


def marked_up():
    text = MARKUP + "\x00\x1b\ud800\uffff"
    nodes = [Node(text, text, text), Node("end", "")]
    return Picture(nodes, [Link(text, "end", text), Link("end", "end", "stay")], text)


def test_text_stays_text_in_svg_that_needs_no_style():
    svg = to_svg(marked_up())
    assert texts(svg) == [MARKUP] * 3 + ["↻ stay"]
    root = ElementTree.fromstring(svg)
    tags = {each.tag.partition("}")[2] for each in root.iter()}
    assert tags == {"svg", "title", "rect", "path", "text"}
    assert not any({"style", "id", "class"} & set(each.attrib) for each in root.iter())
    assert root.get("viewBox")


def test_text_stays_text_in_mermaid():
    lines = to_mermaid(marked_up()).splitlines()
    label = re.fullmatch(r'    n0 -->\|"((?:[a-z0-9 ]|#\d+;)+)"\| n1', lines[3])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == MARKUP
    assert len(lines) == 7


def test_a_faulty_picture_is_refused_and_an_empty_one_is_drawn():
    with pytest.raises(ValueError, match="'b'"):
        Picture([Node("a", "")], [Link("a", "b")])
    with pytest.raises(ValueError, match="same id"):
        Picture([Node("a", "")] * 2, [])
    assert texts(to_svg(Picture([], []))) == []


def test_a_long_chain_is_drawn():
    nodes = [Node(str(n), str(n)) for n in range(200)]
    links = [Link(str(n), str((n + 1) % 200)) for n in range(200)]
    assert len(texts(to_svg(Picture(nodes, links)))) == 200


SIZES = st.tuples(st.integers(1, 300), st.integers(1, 90))
NAMES = st.sampled_from("abcdef")


@settings(max_examples=40)
@given(st.lists(st.tuples(NAMES, NAMES, SIZES), max_size=12), SIZES)
def test_no_two_boxes_overlap_and_all_are_inside(links, size):
    layout = lay_out(dict.fromkeys("abcdef", size), [each for each in links if each[0] != each[1]])
    boxes = {*layout.nodes.values(), *(box for route in layout.routes for box in route)}
    for a, b in combinations(boxes, 2):
        assert (
            abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        )
    for box in boxes:
        assert box.width / 2 < box.x < layout.width - box.width / 2
        assert box.height / 2 < box.y < layout.height - box.height / 2
