import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_eval.judges.replies import Vote, read_reply
from tests.support.server import vote

DRAFT, FINAL = json.dumps(vote("A")), json.dumps(vote("B"))
MARKS = [
    ("<think>", "</think>"),
    ("<Thinking>", "</Thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("start", "end"), MARKS)
@pytest.mark.parametrize(
    "form",
    [
        "{start}{draft}{end}{final}",
        "Perhaps {draft}. No.{end}\n```json\n{final}\n```",
        'Let me see. {start}{{"winner": "A", "conf{end}{final}',
        "{start}Hm.{end}{draft}{start}Wait.{end}{final}",
    ],
)
def test_a_draft_never_counts(form, start, end):
    text = form.format(start=start, end=end, draft=DRAFT, final=FINAL)
    assert read_reply(text, Vote, "").side == "B"


@pytest.mark.parametrize(("start", "end"), MARKS)
@pytest.mark.parametrize("form", ["Well. {start}{draft}", "{draft}{end}I can't say."])
def test_a_draft_alone_is_no_verdict(form, start, end):
    with pytest.raises(ValueError, match='no "winner"'):
        read_reply(form.format(start=start, end=end, draft=DRAFT), Vote, "")


_texts = st.lists(st.sampled_from([*sum(MARKS, ()), " ", "a", "}", '"', "\\"])).map("".join)


@given(thought=_texts, explanation=_texts, thinks=st.booleans())
def test_a_verdict_may_quote_the_marks(thought, explanation, thinks):
    verdict = json.dumps(vote("B", explanation=f"[{explanation}]"), ensure_ascii=False)
    read = read_reply(f"{DRAFT}{thought}</think>" * thinks + verdict, Vote, "")
    assert read.side == "B"
    assert read.explanation == f"[{explanation}]"
