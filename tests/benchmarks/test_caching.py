import pytest

from benchmarks.airline.caching import Cache, Caching, Request

A, B, C, D = (letter * 3000 for letter in "abcd")  # 1,000 tokens each
MARKED = Caching("", 1024, 0.1, 1.25, at_marks=True)
STEPPED = Caching("", 1024, 0.1, step=128)


@pytest.mark.parametrize(
    ("caching", "requests", "costs"),
    [
        (MARKED, [((A,), ()), ((A,), ())], [1000, 1000]),  # too short
        (MARKED, [((A,), (B,)), ((A,), (B, C))], [2500, 200 + 1250]),
        (MARKED, [((A,), (B, C)), ((A,), (B, D))], [3750, 3750]),  # no mark where they part
        (STEPPED, [((A,), (B, C)), ((A,), (B, D))], [3000, 192 + 1080]),
        (STEPPED, [((A, B), (C,)), ((D, B), (C,))], [3000, 3000]),  # another first tool
    ],
)
def test_what_a_cache_charges(caching, requests, costs):
    cache = Cache(caching)
    assert [cache.charge(Request(*each)) for each in requests] == pytest.approx(costs)


def test_a_warm_cache_has_the_head_and_no_history():
    request = Request((A, B), (C,))
    assert Cache(MARKED, [request]).charge(request) == pytest.approx(200 + 1250)
