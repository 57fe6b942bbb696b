#!/usr/bin/env python3
"""Times catalogs of growing size: their build, their cost to `fn render`, and the website's search.

Half of the entries are templates and half are configuration functions, each with a script, a README and
an example, and a publisher has 50. `search` needs Node, playwright-core on NODE_PATH, and Chromium.
"""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import in_turns, options, peer, scratch

SIZES = (500, 5_000)
WORDS = ["billing", "cache", "deploy", "image", "label", "mail", "metric", "network", "policy", "queue"]

KEYSTROKES = """
const { chromium } = require("playwright-core");
(async () => {
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-quic", "--no-first-run"];
  const browser = await chromium.launch({ executablePath: process.argv[1], args });
  const page = await browser.newPage();
  await page.goto(`file://${process.argv[2]}`);
  // From the key's press to the first task after the frame that shows its results.
  await page.evaluate(() => document.addEventListener("keydown", (event) => {
    window.took = new Promise((done) => document.addEventListener("input", () => requestAnimationFrame(
      () => setTimeout(() => done(performance.now() - event.timeStamp))), { once: true }));
  }));
  await page.getByLabel("Search").focus();
  for (const query of ["e", "policy queue", "p4 label", "nothing"]) {
    for (const key of [...query, ...Array(query.length).fill("Backspace")]) {
      await page.keyboard.press(key);
      console.log(await page.evaluate(() => window.took));
      await page.waitForTimeout(80);
    }
  }
  await browser.close();
})();
"""


def run(folder: Path, *command: str | Path) -> float:
    """Milliseconds."""
    homes = {f"XDG_{name}_HOME": str(folder / name) for name in ("CACHE", "CONFIG")}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | homes, capture_output=True, check=False)
    took = (time.perf_counter() - start) * 1000
    if done.returncode:
        raise SystemExit(done.stderr.decode()[-2000:])
    return took


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_registry(funi: Path, folder: Path, size: int) -> None:
    """Copies of the two entries that `init` writes, each with a name, a kind and code of its own."""
    for number in range(size // 50):
        publisher = ("--publisher", f"p{number}", "--type", "community", "--maintainer", "@team")
        run(folder, funi, "catalog", "init", f"registry-{size}", *publisher)
        for sample in sorted((folder / f"registry-{size}/publishers/p{number}/functions").iterdir()):
            files = {str(it.relative_to(sample)): it.read_text() for it in sample.rglob("*") if it.is_file()}
            for index in range(24):
                name = f"{WORDS[index % 10]}-{WORDS[number % 10]}-{sample.name}-{index}"
                own = {
                    path: text.replace(sample.name, name)
                    .replace("RequireLabels", f"RequireLabels{index}")
                    .replace("sample", WORDS[index % 10])
                    + (f"# {number} {index}\n" if path.endswith(".star") else "")
                    for path, text in files.items()
                }
                write(sample.with_name(name), own)


def build(funi: Path, folder: Path, size: int) -> float:
    shutil.rmtree(folder / f"site-{size}", ignore_errors=True)
    return run(folder, funi, "catalog", "build", f"registry-{size}", "-o", f"site-{size}")


def render(funi: Path, folder: Path) -> None:
    catalog = f"site-{SIZES[-1]}/catalogs/aggregate/latest.yaml"
    script = (folder / f"registry-{SIZES[-1]}/publishers/p7/functions/require-labels/main.star").read_text()
    kptfile = "apiVersion: kpt.dev/v1\nkind: Kptfile\nmetadata: {{name: a{}}}\npipeline: {{validators: [{}]}}\n"
    config = "apiVersion: {}\nkind: {}\nmetadata: {{name: a, labels: {{team: a}}}}\n{}\n"
    write(
        folder,
        {
            "own/Kptfile": kptfile.format("", "{image: starlark, configPath: config.yaml}"),
            "own/config.yaml": config.format(
                "fn.kpt.dev/v1alpha1", "StarlarkRun", "params: {labels: [team]}\nsourceFile: main.star"
            ),
            "own/main.star": script,
            "listed/Kptfile": kptfile.format(
                f", annotations: {{funi.dev/catalogs: ../{catalog}}}", "{configPath: config.yaml}"
            ),
            "listed/config.yaml": config.format("fn.p7.example/v1", "RequireLabels", "spec: {labels: [team]}"),
        },
    )
    first = run(folder, funi, "catalog", "trust", catalog)
    renders: list[Callable[[], float]] = [partial(run, folder, funi, "fn", "render", it) for it in ("own", "listed")]
    own, listed = in_turns(101, *renders)
    print(f"first use of a catalog of {(folder / catalog).stat().st_size / 2**20:.1f} MiB: {first:.0f} ms")
    print(f"fn render: {own:.2f} ms with the script in the package, {listed:.2f} ms with it from the catalog")
    print(f"catalog search: {in_turns(11, partial(run, folder, funi, 'catalog', 'search', 'mail'))[0]:.1f} ms")


def search(folder: Path) -> None:
    page = folder / f"site-{SIZES[-1]}/index.html"
    printed = subprocess.check_output([peer("node"), "-e", KEYSTROKES, peer("chromium"), page], text=True)
    times = [float(line) for line in printed.split()]
    print(f"{len(times)} keystrokes: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def main() -> None:
    given = options(__doc__, ("build", "render", "search"))
    with scratch() as folder:
        sizes = SIZES if "build" in given.only else SIZES[-1:]
        for size in sizes:
            make_registry(given.funi, folder, size)
        rounds = given.rounds if "build" in given.only else 1
        times = in_turns(rounds, *(partial(build, given.funi, folder, size) for size in sizes))
        if "build" in given.only:
            print(f"build: {times[0]:.0f} ms for {SIZES[0]} entries, {times[1]:.0f} ms for {SIZES[1]}")
        if "render" in given.only:
            render(given.funi, folder)
        if "search" in given.only:
            search(folder)


if __name__ == "__main__":
    main()
