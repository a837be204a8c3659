"""The usage and cost in a statelog that another language wrote."""

import pytest

from agency_eval import InputError
from agency_eval.records.transcript import read_transcript
from tests.support.files import write_lines

FULL_PRICE = (1000 * 2.5 + 10 * 10) / 1e6
MOSTLY_CACHED = (100 * 2.5 + 900 * 1.25 + 10 * 10) / 1e6
TOKENS = {"input_tokens": 1000, "output_tokens": 10}


def transcript(**fields):
    data = {"type": "promptCompletion", "timestamp": "2026-01-01T00:00:00Z", "model": "gpt-4o"}
    return read_transcript(write_lines("t.jsonl", [{"trace_id": "t", "data": data | fields}]))


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"usage": TOKENS}, FULL_PRICE),
        ({"usage": {"inputTokens": 1000, "outputTokens": 10}}, FULL_PRICE),
        ({"usage": {"prompt_tokens": 1000, "completion_tokens": 10}}, FULL_PRICE),
        ({"usage": TOKENS | {"input_tokens_details": {"cached_tokens": 900}}}, MOSTLY_CACHED),
        ({"usage": TOKENS | {"input_tokens": 100, "cache_read_input_tokens": 900}}, MOSTLY_CACHED),
        ({"usage": TOKENS, "cost": 0.5}, 0.5),
        ({"usage": TOKENS, "cost": {"total_cost": 0.5}}, 0.5),
        ({"usage": TOKENS, "cost": None}, None),
        ({"usage": TOKENS, "model": "our-own"}, None),
    ],
)
def test_the_usual_forms_are_read_and_a_known_model_is_priced(fields, cost):
    found = transcript(**fields)
    assert (found.tokens, found.cost_usd) == (1010, pytest.approx(cost))
    assert found.steps[0].tokens_in == 1000


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"in": 5}},
        {"usage": 5},
        {"usage": {"input_tokens": "5"}},
        {"cost": "$0.02"},
        {"cost": -1},
        {"cost": {"euros": 1}},
    ],
)
def test_what_cannot_be_read_is_refused(fields):
    with pytest.raises(InputError, match=rf"t\.jsonl, line 1: .* its {next(iter(fields))} is not"):
        transcript(**fields)
