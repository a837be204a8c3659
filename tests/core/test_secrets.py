"""Removing keys from text."""

import pytest

from agency_eval.core.secrets import KEY_MARK, secret_remover, without_secrets

SHORT = "first-3141592653"


@pytest.mark.parametrize("long", [f"{SHORT}-and-its-tail", f"its-head-{SHORT}", f"a.{SHORT}.z"])
def test_a_key_that_holds_another_is_removed_whole(long):
    text, expected = f"<{long}> <{SHORT}>", f"<{KEY_MARK}> <{KEY_MARK}>"
    assert without_secrets(text, [SHORT, long]) == expected
    assert secret_remover([SHORT, long])(text.encode()) == expected.encode()
