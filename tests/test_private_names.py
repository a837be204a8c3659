"""What the source assumes of other libraries' private names, which may go in any release."""

import ast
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


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names_reached(node):
    """List the private names that one node of a syntax tree takes from something else."""
    match node:
        case ast.Attribute(value=ast.Name("self")):
            names = []
        case ast.Attribute(attr=name):
            names = [name]
        case ast.Import(aliases):
            names = [alias.name for alias in aliases]
        case ast.ImportFrom(module, aliases):
            names = [module or "", *(alias.name for alias in aliases)]
        case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [_, ast.Constant(name), *_]):
            names = [name]
        case ast.Call(ast.Attribute(attr="import_module"), [ast.Constant(name), *_]):
            names = [name]
        case _:
            names = []
    return [name for name in names if any(map(is_private, name.split(".")))]


def test_the_code_that_calls_models_uses_no_private_name_at_all():
    """The SDKs have no upper bound, so nothing is excepted."""
    paths = list((ROOT / "src/agency_eval/models").rglob("*.py"))
    assert paths
    for path in paths:
        nodes = ast.walk(ast.parse(path.read_bytes()))
        assert [name for node in nodes for name in private_names_reached(node)] == [], path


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
