#!/usr/bin/env python3
"""Write a commented Kubernetes package: bench/make_package.py N OUT_DIR [SEED].

Exactly N resources, about three per file, at most 40 files per directory. No
Kptfile or kustomization is written. The same arguments give the same bytes.
"""

import os
import random
import sys
from collections.abc import Callable, Iterator

Maker = Callable[[random.Random, str, str], str]

WORDS = (
    "billing cart catalog checkout edge email feed gateway ingest ledger "
    "media notify orders profile quota report search session"
).split()
TEAMS = ["core", "data", "growth", "payments", "platform"]


def head(api: str, kind: str, name: str, team: str, namespaced: bool = True) -> str:
    ns = "  namespace: default\n" if namespaced else ""
    return (
        f"apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}\n{ns}"
        f"  labels:\n    app: {name}\n    team: {team} # paged on failure\n"
    )


def deployment(r: random.Random, name: str, team: str) -> str:
    env = "".join(
        f'            - name: {w.upper()}_URL\n              value: "http://{w}:{r.randint(8000, 8999)}"\n'
        for w in r.sample(WORDS, r.randint(1, 5))
    )
    return (
        head("apps/v1", "Deployment", name, team)
        + f"""\
  annotations:
    example.com/runbook: 'https://runbooks.example.com/{name}'
spec:
  replicas: {r.randint(1, 9)} # kpt-set: ${{replicas}}
  selector:
    matchLabels:
      app: {name}

  template:
    metadata:
      labels:
        app: {name}
    spec:
      serviceAccountName: {name}
      containers:
        # The main process; sidecars are injected at admission.
        - name: app
          image: registry.example.com/{team}/{name}:1.{r.randint(0, 40)}.{r.randint(0, 9)}
          args: ["--port=8080", "--log-format=json"]
          ports:
            - name: http
              containerPort: 8080
          env:
{env}\
          resources:
            requests: {{cpu: {r.choice([50, 100, 250])}m, memory: {r.choice([64, 128, 512])}Mi}}
            limits:
              memory: 1Gi # raised after the last load test
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: {r.randint(2, 20)}
"""
    )


def service(r: random.Random, name: str, team: str) -> str:
    return (
        head("v1", "Service", name, team)
        + f"""\
spec:
  type: {r.choice(["ClusterIP", "ClusterIP", "NodePort"])}
  selector:
    app: {name}
  ports:
    - name: http # the mesh reads the protocol from this name
      port: 80
      targetPort: 8080
"""
    )


def config_map(r: random.Random, name: str, team: str) -> str:
    lines = "".join(f"    {w}.timeout={r.randint(1, 60)}s\n" for w in r.sample(WORDS, r.randint(2, 8)))
    return (
        head("v1", "ConfigMap", name, team)
        + f"""\
data:
  # Read once at start-up.
  LOG_LEVEL: {r.choice(["info", "warn", "debug"])}
  TRACING: "{r.choice(["true", "false"])}"
  WORKERS: "{r.randint(1, 32)}"
  app.properties: |
{lines}"""
    )


def service_account(r: random.Random, name: str, team: str) -> str:
    return head("v1", "ServiceAccount", name, team) + "automountServiceAccountToken: false\n"


def role(r: random.Random, name: str, team: str) -> str:
    return (
        head("rbac.authorization.k8s.io/v1", "Role", name, team)
        + f"""\
rules:
# Read-only on purpose.
- apiGroups: [""]
  resources: [{r.choice(["configmaps", "secrets", "pods"])}]
  verbs: [get, list, watch]
"""
    )


def role_binding(r: random.Random, name: str, team: str) -> str:
    return (
        head("rbac.authorization.k8s.io/v1", "RoleBinding", name, team)
        + f"""\
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {name}
subjects:
- kind: ServiceAccount
  name: {name}
  namespace: default
"""
    )


def monitor(r: random.Random, name: str, team: str) -> str:
    return (
        head("monitoring.example.com/v1", "Monitor", name, team)
        + f"""\
spec:
  target: {name}
  objective: 0.{r.randint(95, 99)}5 # over 30 days
  alerts:
    - severity: page
      after: {r.randint(1, 15)}m
"""
    )


def cluster_role(r: random.Random, name: str, team: str) -> str:
    return (
        head("rbac.authorization.k8s.io/v1", "ClusterRole", name, team, False)
        + """\
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
"""
    )


def files(r: random.Random) -> Iterator[tuple[str, str, str, list[Maker]]]:
    """Yield (name, team, file suffix, resource makers) without end."""
    app = 0
    while True:
        name, team = f"{r.choice(WORDS)}-{app}", r.choice(TEAMS)
        yield name, team, "app", [deployment, service, config_map]
        if r.random() < 0.6:
            yield name, team, "rbac", [service_account, role, role_binding]
        if r.random() < 0.3:
            yield name, team, "ops", [monitor, cluster_role]
        app += 1


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    left, out = int(sys.argv[1]), sys.argv[2]
    r = random.Random(int(sys.argv[3]) if len(sys.argv) == 4 else 1)
    for i, (name, team, suffix, makers) in enumerate(files(r)):
        if left <= 0:
            break
        docs = [make(r, name, team) for make in makers[:left]]
        left -= len(docs)
        folder = os.path.join(out, f"group-{i // 40:03d}")
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, f"{name}-{suffix}.yaml"), "w", newline="\n") as f:
            f.write(f"# {name}: owned by team {team}.\n" + "---\n".join(docs))


if __name__ == "__main__":
    main()
