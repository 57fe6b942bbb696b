#!/usr/bin/env python3
"""Tries the limits of docs/limits.md from both sides, under a cap on memory and time. Needs Linux."""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import harness
from harness import function

CAP_MIB, CAP_SECONDS, MIB = 3072, 30, 1 << 20
RESOURCE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: "
STACK = "provider: {name: openfaas}\nfunctions:\n  f:\n    image: "
SCRIPT = ["fn", "eval", "--star", "a.star", "--check"]

Files = dict[str, str]


def manifest(data: str) -> Files:
    return {"a.yaml": RESOURCE + data}


def script(source: str) -> Files:
    return {**manifest("{}"), "a.star": source}


def aliases(levels: int) -> Files:
    lists = "".join(f"\n  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(levels))
    return manifest(f"\n  a0: &a0 x{lists}")


def parameters(uses: int) -> Files:
    code = f"image: i, input: {{params: [{{name: p, value: {'x' * MIB}}}]}}"
    return {"a.yaml": function("f", f"{code}, serving: {{params: {{A: '{'{{params.p}}' * uses}'}}}}")}


def secret(size: int) -> Files:
    return {"a.yaml": function("f", "image: i, serving: {secrets: [s]}"), ".secrets/s": "x" * size}


# The command, the files for a size, a size within the limit and one past it, and a word of the refusal.
FILE_LIMITS: dict[str, tuple[list[str], Callable[[int], Files], int, int, str]] = {
    "manifest": (["resolve"], lambda n: manifest("\n- abcdefghijklm" * (n * MIB // 16)), 63, 65, "64 MiB"),
    "file under fn": (["fn", "source"], lambda n: manifest("x" * n * MIB), 255, 257, "256 MiB"),
    "nesting": (["resolve"], lambda n: manifest("[" * n + "]" * n), 190, 1_000_000, "200"),
    "aliases": (["resolve"], aliases, 5, 30, "alias"),
    "parameters": (["resolve"], parameters, 15, 100_000, "16 MiB"),
    "variables": (["resolve"], lambda n: {"a.yaml": STACK + "${A:-" * n + "i" + "}" * n}, 31, 1_000_000, "32"),
    "name": (["resolve"], lambda n: {"a.yaml": function("a" * n, "image: i")}, 63, MIB, "63"),
    "secret": (["resolve"], secret, MIB, 200 * MIB, "1 MiB"),
    "source": (SCRIPT, lambda n: script("a = 1\n" * (n // 6)), MIB, 50 * MIB, "1 MiB"),
    "brackets": (SCRIPT, lambda n: script("a = " + "[" * n + "]" * n), 199, 500_000, "200"),
    "chain": (SCRIPT, lambda n: script("a = 1" + "+1" * n), 2400, 500_000, "5000"),
    "calls": (SCRIPT, lambda n: script(f"def f(n):\n  return n and f(n - 1)\nf({n})"), 19_000, 10**9, "stack"),
    "values": (
        SCRIPT,
        lambda n: script(
            f"load('encoding/json.star', 'json')\na = [1]\nfor _ in range({n}): a = [a, a]\njson.encode(a)"
        ),
        20,
        60,
        "5000000 parts",
    ),
    "memory, in steps": (
        SCRIPT,
        lambda n: script(f"a = ['x' * 9999 + str(n) for n in range({n})]"),
        10**4,
        10**8,
        "memory",
    ),
    "memory, doubling": (SCRIPT, lambda n: script(f"a = [1]\nfor _ in range({n}): a = a + a"), 24, 60, "memory"),
    "memory, at once": (SCRIPT, lambda n: script(f"a = list(range({n}))"), 10**7, 2 * 10**9, "memory"),
    "memory, of a dict": (SCRIPT, lambda n: script(f"a = {{n: n for n in range({n})}}"), 10**6, 10**9, "memory"),
}


def capped(command: list[str | Path], folder: Path) -> tuple[int, str, str]:
    """The exit status, the end of standard error, and what it took."""
    start = time.monotonic()
    with (folder / ".log").open("w+b") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, harness.memory_mib(process.pid, "VmHWM"))
            if peak > CAP_MIB or time.monotonic() - start > CAP_SECONDS:
                process.kill()
            time.sleep(0.005)
        log.seek(0)
        errors = log.read().decode(errors="replace")
    return process.returncode, errors, f"{time.monotonic() - start:.2f} s, {peak:.0f} MiB"


def files(options: argparse.Namespace) -> bool:
    holds = True
    for name, (arguments, make, within, past, word) in FILE_LIMITS.items():
        for size, wanted in ((within, 0), (past, 1)):
            with harness.scratch() as folder:
                (folder / ".secrets").mkdir()
                for path, text in make(size).items():
                    (folder / path).write_text(text)
                status, errors, cost = capped([options.funi, *arguments], folder)
            is_right = status == wanted and (not wanted or word in errors) and len(errors) < 20_000
            print(f"{name}, {size:,}: {cost}" + ("" if is_right else f"; WRONG, status {status}: {errors[:300]}"))
            holds &= is_right
    return holds


def calls(options: argparse.Namespace) -> bool:
    sources = {
        "size": "return str(len(request.body))",
        "deep": "return handle(request)",
        "greedy": "return str(len(list(range(2000000000))))",
    }
    package = "".join(
        function(name, f"handler: {{lang: starlark, source: {json.dumps('def handle(request): ' + source)}}}")
        for name, source in sources.items()
    )
    package += function("whole", "process: {command: [wc, -c], mode: serializing}")
    with harness.scratch() as folder, harness.funi_up(options.funi, folder, package) as (port, pid):
        login, holds = f"Authorization: {harness.login(folder)}\r\n", True
        for path, headers, size, wanted in [
            ("/function/size", f"A: {'x' * 60_000}\r\n", 0, 200),
            ("/function/size", f"A: {'x' * MIB}\r\n", 0, 431),
            ("/function/size", "A: b\r\n" * 101, 0, 431),
            ("/function/size", "", 64 * MIB, 200),
            ("/function/size", "", 65 * MIB, 413),
            ("/function/whole", "", 256 * MIB, 200),
            ("/function/whole", "", 257 * MIB, 413),
            ("/async-function/size", "", MIB, 202),
            ("/async-function/size", "", 100 * MIB, 413),
            ("/system/functions", login, 100 * MIB, 413),
            ("/function/deep", "", 0, 500),
            ("/function/greedy", "", 0, 502),
        ]:
            start = time.monotonic()
            with socket.create_connection(("127.0.0.1", port), CAP_SECONDS) as connection:
                head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {size}\r\n\r\n"
                # A refusal may come before all is sent.
                with contextlib.suppress(ConnectionError):
                    connection.sendall(head.encode() + b"x" * size)
                status = int(connection.recv(12)[9:])
            cost = f"{time.monotonic() - start:.2f} s, {harness.memory_mib(pid, 'VmHWM'):.0f} MiB so far"
            print(f"{path}, {len(headers) + size:,} bytes: {status}, {cost}" + ("" if status == wanted else "; WRONG"))
            holds &= status == wanted
    return holds


if __name__ == "__main__":
    groups = {"files": files, "calls": calls}
    chosen = harness.options(__doc__, list(groups))
    os.environ["NO_COLOR"] = "1"
    sys.exit(not all([groups[name](chosen) for name in chosen.only]))
