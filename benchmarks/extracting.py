"""`extract` on long logs, start-up included."""

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure, python

LOADS_LOOP = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"


def extract(log, repeats=3):
    return measure([*AGENCY_EVAL, "extract", log, "-o", log.with_name("out.json")], repeats=repeats)


def rows(folder):
    log = inputs.growing_log(folder / "a.jsonl", 200)
    usual, bare = extract(log, 5), measure(python(LOADS_LOOP, log), repeats=5)
    yield at_most(
        "Extract 200 MB of growing history",
        usual.seconds,
        bare.seconds,
        0.5,
        "s",
        "`json.loads` loop",
    )
    yield Row("… its memory", f"{usual.peak_mb:.0f} MB", "", "100 MB", usual.peak_mb < 100)
    huge = extract(inputs.growing_log(log, 2000), 2)
    yield at_most("Extract 2 GB", huge.seconds, usual.seconds, 11, "s", "200 MB")
    yield Row("… its memory", f"{huge.peak_mb:.0f} MB")
    some, many = (extract(inputs.small_events_log(log, count), 2) for count in (100_000, 1_000_000))
    yield at_most("Extract a million small events", many.seconds, some.seconds, 11, "s", "100,000")
    record_mb = (folder / "out.json").stat().st_size / 2**20
    yield Row("… its memory", f"{many.peak_mb:.0f} MB", f"the record's file: {record_mb:.0f} MB")
