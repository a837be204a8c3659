"""The demo's decision, with a scripted judge in place of the local one."""

import shutil

from agency_eval import compare
from tests.conftest import ROOT


def test_the_demo_is_better_overall_and_breaks_one_input(model):
    shutil.copytree(ROOT / "examples/support", "support")
    verdict = compare(
        "support/new.py",
        "support/suite.yaml",
        baseline_agent="support/old.py",
        trials=2,
        judge=model,
    )
    assert verdict.decision.outcome == "mixed"
    assert verdict.decision.text.startswith("B is better overall")
    assert [found.input_id for found in verdict.regressions if found.confirmed] == ["refund-late"]
