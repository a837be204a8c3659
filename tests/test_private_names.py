"""What the source assumes of other libraries' private names, which may go in any release."""

import re
import subprocess
import sys

from opentelemetry import trace

from tests.conftest import ROOT

TESTED = {"_clear", "_run_exitfuncs", "_tracer", "_instrumenting_module_name"}
DOCUMENTED = {"_exit"}  # os._exit


def test_every_private_name_in_use_is_tested_here():
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    ours = re.findall(r"(?:self\.|def |^ *)(_[a-z]\w*)", source, re.M)
    reached = r"""(?:[\w)\]]\.|attr\([\w.]+, ["']|vars\([\w.]+\)\[["'])(_[a-z]\w*)"""
    assert set(re.findall(reached, source)) - set(ours) <= TESTED | DOCUMENTED


def test_atexit_can_forget_its_handlers_and_run_them():
    script = """
import atexit, os
atexit.register(print, "forgotten")
atexit._clear()
atexit.register(print, "run", flush=True)
atexit._run_exitfuncs()
os._exit(0)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "run\n"


def test_a_proxy_tracer_knows_its_instrumentor():
    assert trace.ProxyTracer("house")._instrumenting_module_name == "house"


def test_a_proxy_tracer_starts_spans_with_the_tracer_that_a_property_gives(monkeypatch):
    class Tracer:
        def start_span(self, name, *_, **__):
            return f"{name} started"

    assert isinstance(vars(trace.ProxyTracer)["_tracer"], property)
    monkeypatch.setattr(trace.ProxyTracer, "_tracer", property(lambda _: Tracer()))
    assert trace.ProxyTracer("house").start_span("step") == "step started"
