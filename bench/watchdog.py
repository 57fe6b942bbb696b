#!/usr/bin/env python3
"""Measures funi-watchdog beside OpenFaaS's. Needs Linux, wrk, nginx, of-watchdog and classic-watchdog."""

import argparse
import functools
from pathlib import Path

import harness


def compare(mode: str, options: argparse.Namespace, folder: Path) -> None:
    theirs = "classic-watchdog" if mode == "classic" else "of-watchdog"
    script = None if mode == "http" else harness.post_script(folder, "Hello, world!")

    def load(watchdog: str | Path, memory: list[float]) -> float:
        port, upstream = harness.free_port(), harness.free_port()
        environment = {
            "PATH": "/usr/bin:/bin",
            "TMPDIR": str(folder),
            "mode": mode,
            "port": str(port),
            "healthcheck_interval": "1ms",
            "fprocess": str(harness.trivial_server(folder)) if mode == "http" else "cat",
            "upstream_url": f"http://127.0.0.1:{upstream}",
            "PORT": str(upstream),
        }
        # Both write their line for each call to a file.
        with harness.running([watchdog], folder, environment) as process:
            harness.wait_for_reply(port)
            rate = harness.wrk(f"http://127.0.0.1:{port}/", 64, options.seconds, script)
            memory.append(harness.memory_mib(process.pid, "VmHWM"))
            return rate

    our_memory: list[float] = []
    their_memory: list[float] = []
    our_rate, their_rate = harness.in_turns(
        options.rounds,
        functools.partial(load, options.funi.with_name("funi-watchdog"), our_memory),
        functools.partial(load, harness.peer(theirs), their_memory),
    )
    print(
        f"{mode}: funi-watchdog {our_rate:,.0f}/s in {max(our_memory):.1f} MiB,"
        f" {theirs} {their_rate:,.0f}/s in {max(their_memory):.1f} MiB, ratio {our_rate / their_rate:.2f}"
    )


if __name__ == "__main__":
    chosen = harness.options(__doc__, ["http", "streaming", "serializing", "classic"])
    for name in chosen.only:
        with harness.scratch() as work:
            compare(name, chosen, work)
