#!/usr/bin/env python3
"""Times each command and route on a gateway of 10, 1,000 and 10,000 functions, with as many secrets and dead letters.

The peer is faas-cli, against the same gateway.
"""

import argparse
import concurrent.futures
import http.client
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import harness

SIZES = (10, 1000, 10_000)
SCRIPT = (
    r'"def handle(request):\n  print(request.body)\n  return response(ctx.params, status=int(request.path[1:] or 200))"'
)
TEMPLATE = f"""
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata: {{name: t}}
spec:
  params: [{{name: word, type: string}}]
  functionSpec:
    handler: {{lang: starlark, source: {SCRIPT}}}
    serving: {{params: {{WORD: "{{{{params.word}}}}"}}, annotations: {{com.openfaas.retry.attempts: 1}}}}
"""


def from_template(name: str) -> str:
    spec = {"functionRef": {"name": "t"}, "params": [{"name": "word", "value": name}]}
    header = {"apiVersion": "core.openfunction.io/v1beta1", "kind": "Function", "metadata": {"name": name}}
    return json.dumps({**header, "spec": spec})


class Gateway:
    def __init__(self, funi: Path, port: int, folder: Path) -> None:
        self.funi, self.port, self.folder, self.login = funi, port, folder, harness.login(folder)
        homes = {
            name: str(folder) for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "OPENFAAS_CONFIG")
        }
        self.environment = {**os.environ, **homes, "OPENFAAS_URL": f"http://127.0.0.1:{port}"}

    def ask(self, line: str, body: str = "") -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        method, path = line.split()
        connection.request(method, path, body or None, {"Authorization": self.login})
        reply = connection.getresponse()
        content = reply.read()
        assert reply.status < 400, (line, content)
        connection.close()
        return content

    def run(self, program: str | Path, line: str, given: bytes = b"x") -> None:
        command = [program, *line.split()]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, input=given, capture_output=True)
        assert done.returncode == 0, (line, done.stdout, done.stderr)


def milliseconds(rounds: int, work: Callable[[int], object]) -> float:
    def once(turn: int) -> float:
        start = time.perf_counter()
        work(turn)
        return 1000 * (time.perf_counter() - start)

    return statistics.median(map(once, range(rounds)))


def fill(gateway: Gateway, size: int) -> None:
    def add(number: int) -> None:
        gateway.ask("POST /system/secrets", json.dumps({"name": f"s{number}", "value": "x"}))
        gateway.ask("POST /async-function/f0/500", "a line of the log")

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(size)))
    while json.loads(gateway.ask("GET /system/queues"))[0]["pending"]:
        time.sleep(0.1)


# `#` stands for the number of the round.
ROUTES = [
    *(("GET /system/" + path, "") for path in ("functions", "function/f1", "overview", "overview?name=f0", "history")),
    *(("GET /system/" + path, "") for path in ("templates", "namespaces", "secrets", "queues", "dead-letters/f0")),
    ("GET /system/logs?name=f0", ""),
    ("GET /system/info", ""),
    ("GET /metrics", ""),
    ("POST /function/f0", "x"),
    ("POST /async-function/f0", "x"),
    ("POST /system/functions", from_template("new#")),
    ("PUT /system/functions", from_template("new#")),
    ("POST /system/scale-function/new#", '{"replicas": 0}'),
    ("DELETE /system/functions", '{"functionName": "new#"}'),
    ("POST /system/secrets", '{"name": "new#", "value": "x"}'),
    ("DELETE /system/secrets", '{"name": "new#"}'),
]

# Ours, and faas-cli's if it differs or is absent.
COMMANDS = [
    ("list", "list"),
    ("describe f1", "describe f1"),
    ("invoke f0", "invoke f0"),
    ("logs f0", "logs f0 --tail=false"),
    ("secret list", "secret list"),
    ("secret create ours#", "secret create theirs#"),
    (
        "deploy --image 127.0.0.1:1/a --name ours# -l com.openfaas.scale.min=0",
        "deploy --image 127.0.0.1:1/a --name theirs# -l com.openfaas.scale.min=0",
    ),
    ("remove ours#", "remove theirs#"),
    ("generate -f many.yml", "generate -f many.yml"),
    ("dead-letters list f0", ""),
    ("resolve package", ""),
    ("run t -f package -p word=a", ""),
    ("--help", "--help"),
]


def measure(options: argparse.Namespace, folder: Path, size: int) -> dict[str, str]:
    entries = "".join(f"  f{n}: {{image: 'example/f:{n}', environment: {{A: b}}}}\n" for n in range(size))
    (folder / "many.yml").write_text(f"provider: {{name: openfaas}}\nfunctions:\n{entries}")
    package = "\n---\n".join([TEMPLATE, *(from_template(f"f{n}") for n in range(size))])
    start, times = time.perf_counter(), {}
    with harness.funi_up(options.funi, folder, package) as (port, _):
        times["funi up, until it serves"] = f"{1000 * (time.perf_counter() - start):.0f}"
        gateway, peer = Gateway(options.funi, port, folder), harness.peer("faas-cli")
        gateway.run(options.funi, "login --password-stdin", (folder / "state/basic-auth-password").read_bytes())
        fill(gateway, size)

        def edit(turn: int) -> None:
            (folder / "package/functions.yaml").write_text(package.replace('"value": "f0"', f'"value": "edit{turn}"'))
            while f"edit{turn}".encode() not in gateway.ask("GET /function/f0"):
                time.sleep(0.002)

        def route(line: str, body: str) -> float:
            return milliseconds(
                options.rounds, lambda n: gateway.ask(line.replace("#", str(n)), body.replace("#", str(n)))
            )

        def command(program: str | Path, line: str) -> float:
            return milliseconds(options.rounds, lambda n: gateway.run(program, line.replace("#", str(n))))

        for line, body in ROUTES:
            times[line] = f"{route(line, body):.1f}"
        for ours, theirs in COMMANDS:
            beside = f" ({command(peer, theirs):.0f})" if theirs else ""
            times["funi " + ours.split(" --image")[0]] = f"{command(options.funi, ours):.1f}{beside}"
        times["An edit, until it is served"] = f"{milliseconds(options.rounds, edit):.0f}"
    return times


if __name__ == "__main__":
    chosen = harness.options(__doc__, [str(size) for size in SIZES], rounds=7)
    columns = []
    for wanted in chosen.only:
        with harness.scratch() as work:
            columns.append(measure(chosen, work, int(wanted)))
    print(f"| Milliseconds (faas-cli) | {' | '.join(chosen.only)} |")
    for name in columns[0]:
        print(f"| {name.replace('#', '')} | {' | '.join(column[name] for column in columns)} |")
