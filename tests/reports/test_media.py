"""Images and documents on the page, in real Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from agency_eval import ScriptedModel, judge, report, run, score
from agency_eval.reports import media
from tests.support.files import make_run, write
from tests.support.media import data_url, encoded, pdf, picture
from tests.support.runs import suite
from tests.support.server import vote

SVG = (
    b'<svg xmlns="http://www.w3.org/2000/svg" width="60" height="60" onload="top.hacked=1">'
    b'<circle cx="30" cy="30" r="25"/><script>top.hacked=1</script></svg>'
)
PAINTER = """
from PIL import Image
from agency_eval import statelog

@statelog.tool
def preview(colour):
    return Image.new("RGB", (120, 80), colour)

def main(task, colour, extra):
    statelog.retrieval("house style", [{"id": "style.md", "content": "Charts are red."}])
    preview(colour)
    Image.new("RGB", (300, 200), colour).save("out.png")
    return f"See out.png. {extra}"
"""


@pytest.fixture
def painted():
    write("agent.py", PAINTER)
    Path("sketch.png").write_bytes(picture("green", (200, 100)))
    Path("brief.pdf").write_bytes(pdf())
    inputs = suite("Paint the chart.", attachments=["sketch.png", "brief.pdf"])
    for name, extra in ("blue", ""), ("red", data_url(SVG, "image/svg+xml")):
        run("agent.py", inputs, run_id=name, params={"colour": name, "extra": extra})
    return judge("runs/blue", "runs/red", judge=ScriptedModel([vote("tie")]), out="v.json")


def drawn_widths(page, within):
    page.wait_for_selector(f"{within} img")
    read = "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
    return sorted(page.eval_on_selector_all(f"{within} img", read))


def test_an_input_and_label_mode_draw_images_and_link_documents(show, painted):
    page = show(painted)
    assert drawn_widths(page, "article") == [60, 200, 300, 300]
    page.click("details.step:has-text('preview') summary")
    expect(page.locator(".call-body img")).to_have_count(2)
    with page.expect_download() as download:
        page.click("a[download]")
    assert download.value.path().read_bytes() == Path("brief.pdf").read_bytes()

    page = show(painted, "#mode=label")
    assert drawn_widths(page, "#pair") == [60, 120, 120, 200, 300, 300]
    expect(page.locator("#pair")).to_contain_text("Charts are red.")
    assert page.evaluate("window.hacked") is None


def test_the_page_holds_a_file_once_and_says_when_it_has_no_room(monkeypatch):
    red, blue = picture("red"), picture("blue")
    make_run("a", {"one": data_url(red), "two": data_url(red), "three": data_url(blue)})
    scores = score("a", judge=ScriptedModel([{"explanation": "So.", "score": 80}]))
    assert report(scores, "r.html").read_text().count(encoded(red)) == 1
    monkeypatch.setattr(media, "MOST_BYTES", 350)
    assert "it lacks 1 file" in report(scores, "r.html").read_text()
