"""The audit as SARIF, and as a page in a real browser."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support import call, succeeds, xcc

NAME = "<img src=x onerror=alert(1)> é%.c"
SOURCE = """\
void f(int *a, int *b, int n) {
    /* é </code><script>document.title = 'run'</script> */ for (int i = 0; i < n; i++)
        b[i] = a[i];
    for (int i = 1; i < n; i++)
        a[i] =
            a[i - 1] + i;
}
"""
CURVES = {"cpu": [[64, 0, 1e-6], [128, 0, 1.5e-6]], "<b>": [[1024, 1e-5, 1e-5], [4096, 2e-5, 1.2e-5]]}
RUN = {"file": NAME, "line": 2, "parallel_runs": 4, "seconds": 0.5, "speedup": 3, "tiles": {"cpu": 8}, "curves": CURVES}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    (folder / NAME).write_text(SOURCE)
    (folder / "run.json").write_text(json.dumps({"version": 1, "loops": [RUN]}))
    return folder


def rendered(folder, kind):
    arguments = (NAME, "absent.c", "-O1", "-fxcc-workers=cpu", "--run", "run.json", "--format", kind)
    return xcc("audit", *arguments, cwd=folder).stdout.decode()


def test_sarif(folder):
    document = json.loads(rendered(folder, "sarif"))
    if schema := os.environ.get("TEST_SARIF_SCHEMA"):  # OASIS's sarif-schema-2.1.0.json, which is theirs to publish
        import jsonschema

        jsonschema.validate(document, json.loads(Path(schema).read_text()), format_checker=jsonschema.FormatChecker())
    (run,) = document["runs"]
    parallel, serial = run["results"]
    rules = [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert [rules[it["ruleIndex"]] for it in run["results"]] == ["parallel", "carried-dependence"]
    assert [(it["kind"], it["level"]) for it in run["results"]] == [("pass", "none"), ("fail", "note")]
    assert parallel["locations"][0]["physicalLocation"] == {
        "artifactLocation": {
            "uri": "%3Cimg%20src%3Dx%20onerror%3Dalert%281%29%3E%20%C3%A9%25.c",
            "uriBaseId": "AUDITED",
        },
        "region": {"startLine": 2, "startColumn": SOURCE.splitlines()[1].index("for (") + 1},
    }
    assert [it["physicalLocation"]["region"]["startLine"] for it in serial["relatedLocations"]] == [5, 6]
    assert "`a\\[i - 1\\]` reads" in serial["message"]["text"]
    assert not run["invocations"][0]["executionSuccessful"]


# Opens the page, uses its filters, and writes down what it sees.
VISITOR = """<iframe src="audit.html"></iframe><pre id="seen"></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const visible = (selector) => all(selector).filter((it) => it.getClientRects().length);
  const numbers = () => visible(".number").map((it) => +it.textContent);
  const state = () => [visible(".loop").map((it) => it.dataset.verdict), numbers()];
  const type = (id, value) => {
    page.getElementById(id).value = value;
    page.getElementById(id).dispatchEvent(new Event("input", {bubbles: true}));
  };
  const seen = {
    title: page.title, headings: all("h2").map((it) => it.textContent), code: all("code").map((it) => it.textContent),
    foreign: all("img, svg b, script[src], link").length, bars: visible("#times rect").length,
    curves: visible("polyline").length,
    colours: all(".line").map((it) => frames[0].getComputedStyle(it).borderLeftColor), whole: state(),
  };
  page.querySelector("[value=serial]").click();
  seen.unticked = state();
  page.querySelector("[value=serial]").click();
  page.querySelector("#overview button").click();
  seen.reason = state();
  type("search", "nothing has this");
  seen.search = state();
  document.getElementById("seen").textContent = JSON.stringify(seen);
};
</script>"""


def test_page_in_a_browser(folder, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    (tmp_path / "audit.html").write_text(rendered(folder, "html"))
    (tmp_path / "visitor.html").write_text(VISITOR)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "visitor.html").as_uri()]
    seen = json.loads(html.unescape(re.search(r'id="seen">(.*?)</pre>', succeeds(call(command)).stdout.decode())[1]))

    assert (seen["title"], seen["headings"], seen["foreign"]) == ("xcc audit", ["Time by loop", NAME], 0)
    assert seen["code"] == SOURCE.split("\n")
    assert (seen["bars"], seen["curves"]) == (1, 3)
    outside, parallel, also_parallel, serial, *_ = seen["colours"]
    assert parallel == also_parallel
    assert len({outside, parallel, serial}) == 3
    assert seen["whole"] == [["parallel", "serial"], list(range(1, 9))]
    assert seen["unticked"] == [["parallel"], [2, 3]]
    assert seen["reason"] == [["serial"], [4, 5, 6]]
    assert seen["search"] == [[], []]
