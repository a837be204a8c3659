import click

from agency_eval.api.report import report
from agency_eval.cli.output import say


@click.command("report")
@click.argument("result", metavar="FILE")
@click.option(
    "-o",
    "--out",
    metavar="PATH",
    multiple=True,
    help="Where to write: .html, .md or .xml (JUnit). May be repeated.  [default: FILE as .html]",
)
def command(result: str, out: tuple[str, ...]) -> None:
    """Write the JSON result of judge, check, score, rank or calibrate as a report."""
    for path in out or [result.removesuffix(".json") + ".html"]:
        say(f"Wrote report to {report(result, path)}")
