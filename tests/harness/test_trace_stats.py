# SPDX-License-Identifier: GPL-2.0-or-later
"""`trace stats`, `trace check` and `trace report`."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from amdvi_lab.trace import Trace
from amdvi_lab.trace.layout import Kind
from browser import Browser
from lab import error_line, lab

SAMPLE = Path(__file__).parent / "samples/v1.trace"
GUEST_SAMPLE = SAMPLE.with_name("v1-guest.trace")


def stats(*arguments):
    return json.loads(lab("trace", "stats", "--json", *arguments).stdout)


def test_figures_of_the_sample():
    figures = stats(SAMPLE)
    assert figures["invalidations"]["by_size"] == {
        "8192": {"count": 1, "dropped": 0, "dropped_nothing": 1},
        str(2 << 20): {"count": 1, "dropped": 2, "dropped_nothing": 0},
        str(1 << 64): {"count": 2, "dropped": 3, "dropped_nothing": 0},
    }
    assert figures["caches"]["iotlb"] == {"hits": 1, "misses": 5, "hit_rate": 1 / 6, "evictions": 0}
    assert (figures["table_reads"], figures["faults"]["permission denied"]) == (5, 1)
    assert figures["checked"] == {
        "findings": 2,
        "live_translations_dropped": 1,
        "live_directories_dropped": 1,
        "exposure": {
            "windows": 2,
            "exact_windows": 1,
            "stale_entries": 3,
            "stale_uses": 0,
            "at_least": {"median_ns": 0, "p99_ns": 0, "max_ns": 2000},
            "at_most": {"median_ns": 2000, "p99_ns": 2000, "max_ns": 1_500_000},
        },
    }
    assert stats(SAMPLE, "--domain=9")["invalidations"]["total"]["count"] == 3


def test_invalidations_by_caller():
    text = lab("trace", "stats", GUEST_SAMPLE).stdout.decode()
    assert re.search(r"iommu_unmap_shared_table < morsel_iommu_unmap +1 +2 +0\n", text)
    assert "filtered out while recording" in text


def test_sums_hold_across_many_chunks(tmp_path):
    trace = Trace(SAMPLE)
    ((_, rows, _),) = trace.chunks()
    body = rows[(rows["kind"] != Kind.END) & (rows["kind"] != Kind.COUNTER)]
    content = SAMPLE.read_bytes()[: trace.start] + np.tile(body, 3000).tobytes()
    (tmp_path / "long").write_bytes(content)

    one, many = (stats(path, "--domain=9") for path in (SAMPLE, tmp_path / "long"))
    assert many["records"] == {kind: 3000 * count for kind, count in one["records"].items()}
    assert many["checked"]["exposure"]["stale_entries"] == 3000 * 2
    assert (many["complete"], many["caches"]) == (False, None)


def test_check_prints_findings_and_exits_123():
    result = lab("trace", "check", SAMPLE)
    assert result.returncode == 123
    assert b"repeats:   2 in all, in 0x2000-0x3fff" in result.stdout
    assert result.stdout.endswith(b"\n1 finding, 2 with repeats\n")

    (finding,) = json.loads(lab("trace", "check", "--json", SAMPLE).stdout)["findings"]
    assert (finding["device"], finding["count"], finding["command"]["injection"]) == (
        "00:05.0",
        2,
        "DROPPED",
    )
    result = lab("trace", "check", SAMPLE, "--domain=7")
    expected = b"the filter hides 1 finding\n1 finding, 2 with repeats\n"
    assert (result.returncode, result.stdout) == (123, expected)


def test_unchecked_trace_is_not_called_clean(tmp_path):
    (tmp_path / "trace").write_bytes(
        SAMPLE.read_bytes()
        .replace(b'"check":true,', b'"check":false,')
        .replace(b'"grace_ns":1000000000', b'"grace_ns":100000000')
    )
    assert "without --check" in error_line(lab("trace", "check", tmp_path / "trace"), 125)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_report_stands_alone_and_keeps_the_guests_text_as_text():
    page = Page(lab("trace", "report", SAMPLE).stdout.decode())
    assert not [tag for tag, attributes in page.tags if {"src", "href"} & set(attributes)]
    assert (len(page.named("script")), len(page.named("details"))) == (2, 3)
    assert [part.get("id") for part in page.named("details")] == [None, "history-1", "history-2"]
    marks = json.loads(next(text for text in page.text if text.startswith('{"lanes"')))["marks"]
    assert next(m["label"] for m in marks if m["lane"] == "marker").startswith("=1+1 </script><img")
    assert any("fault injection dropped it" in text for text in page.text)


@pytest.mark.long
def test_report_runs_in_a_browser(tmp_path):
    assert lab("trace", "report", SAMPLE, "-o", tmp_path / "page.html").returncode == 0
    with Browser(tmp_path / "page.html") as browser:
        page = Page(browser.value("document.documentElement.outerHTML"))
    # The script adds these, and sizes the second canvas when it has drawn the first.
    assert sorted(option["value"] for option in page.named("option")) == ["7", "9"]
    assert all(int(canvas["width"]) > 300 for canvas in page.named("canvas"))
    assert page.named("img") == []
