//! Functions that are programs or containers, and `funi fn exec` under other tools.

use std::process::Command;

use serde_json::json;

use crate::harness::{CM, FUNI, Folder, kptfile, resource, values};

#[test]
fn a_program_needs_a_grant_in_a_pipeline() {
    let steps = kptfile("pipeline: {mutators: [{exec: \"./rename 'b c'\", selectors: [{kind: ConfigMap}]}]}");
    let folder = Folder::of(CM)
        .with("Kptfile", steps)
        .with_program("rename", "/bin/sed \"s/name: a/name: $1 # new/\"");
    folder.fails("render", "--allow-exec");
    folder.passes("render --allow-exec");
    assert_eq!(folder.text("a.yaml"), CM.replace("name: a", "name: b c # new"));
}

#[test]
fn a_program_that_answers_in_json_loses_no_comment() {
    let folder = Folder::of(&format!("# head\n{CM}l:\n- x # is x\nv: 1.0\n"));
    let item =
        json!({"v": 1, "l": ["w", "x"], "metadata": {"name": "a"}, "kind": "ConfigMap", "apiVersion": "v1"});
    let folder =
        folder.with_program("f", &format!("echo '{}'", json!({"kind": "ResourceList", "items": [item]})));
    folder.passes("eval --exec ./f");
    assert_eq!(folder.text("a.yaml"), format!("# head\n{CM}l:\n- w\n- x # is x\nv: 1.0\n"));
}

#[test]
fn a_program_that_fails_or_talks_nonsense_changes_nothing() {
    let results = "{kind: ResourceList, items: [], results: {name: old, items: [{message: bad, severity: error, \
        resourceRef: {kind: X, metadata: {name: y}}}]}}";
    for (script, expected) in [
        ("echo why >&2; exit 3".into(), "    why\n  Exit code: 3"),
        (format!("echo '{results}'; exit 1"), "[error] X/y: bad"),
        ("echo hello".into(), "lacks `apiVersion`"),
        ("echo '{kind: ResourceList, items: 1}'".into(), "lacks `apiVersion`"),
        ("echo '{kind: ResourceList, results: []}'".into(), "lacks `items`"),
        ("echo '[1'".into(), "the function's output:"),
        ("kill -9 $$".into(), "signal"),
    ] {
        Folder::of(CM).with_program("f", &script).fails("eval --exec ./f", expected);
    }
    let folder = Folder::of(CM).with_program("f", "true");
    assert!(folder.passes("eval --exec ./f").stderr.contains("wrote nothing"));
    assert_eq!(folder.text("a.yaml"), CM);
}

#[test]
fn an_empty_list_removes_every_resource() {
    let folder = Folder::of(CM).with_program("f", "echo '{kind: ResourceList, items: []}'");
    folder.passes("eval --exec ./f");
    assert!(!folder.path("a.yaml").exists());
}

#[track_caller]
fn succeed(folder: &Folder, program: &str, line: &str) -> String {
    let outcome = folder
        .spawn(Command::new(program).args(shlex::split(line).unwrap()).env("KRM_FN_RUNTIME", "podman"), "");
    assert_eq!(outcome.code, Some(0), "{line}\n{}", outcome.stderr);
    outcome.stdout
}

#[test]
#[ignore = "needs podman, buildah and a static /bin/busybox"]
fn a_container_runs_as_nobody_and_without_a_network() {
    let probe = "seen=\"$(busybox id -u) $(busybox ls /sys/class/net | busybox wc -l) $GIVEN $(busybox cat /data/note)\"\n\
        busybox touch /data/written 2>/dev/null\nbusybox sed \"s/SEEN/$seen/\"";
    let recipe = "FROM scratch\nCOPY busybox probe /bin/\nCOPY passwd /etc/\nENTRYPOINT [\"/bin/busybox\", \"sh\", \"/bin/probe\"]";
    let folder = Folder::of(&format!("{CM}seen: SEEN # kept\n"))
        .with("../image/Containerfile", recipe)
        .with("../image/probe", probe)
        .with("../image/passwd", "nobody:x:65534:65534::/:/bin/false\n")
        .with("../data/note", "mounted");
    std::fs::copy("/bin/busybox", folder.path("../image/busybox")).unwrap();
    let image = format!("localhost/funi-probe-{}", std::process::id());
    succeed(&folder, "buildah", &format!("bud --isolation chroot --pull-never -t {image}:v1.2.3 ../image"));
    let run = format!(
        "fn eval -i {image} --tag ^1.2 --image-pull-policy Never -e GIVEN=given --mount type=bind,src=../data,dst=/data"
    );
    let as_user = succeed(&folder, FUNI, &format!("{run} --as-current-user -o unwrap"));
    succeed(&folder, FUNI, &run);
    succeed(&folder, "podman", &format!("rmi {image}:v1.2.3"));
    assert_eq!(folder.text("a.yaml"), format!("{CM}seen: 65534 1 given mounted # kept\n"));
    assert!(as_user.contains(&format!("seen: {} 1", succeed(&folder, "id", "-u").trim())), "{as_user}");
    assert!(!folder.path("../data/written").exists());
}

#[test]
#[ignore = "needs kustomize"]
fn kustomize_runs_built_in_generators_and_transformers() {
    let function = |kind, rest: &str| {
        let annotation = "  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./funi-fn}'";
        resource("fn.kpt.dev/v1alpha1", kind, "f", &format!("{annotation}\n{rest}"))
    };
    let script = "ctx.resource_list['items'].append({'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': ctx.params['name']}})";
    let folder = Folder::of(CM)
        .with(
            "kustomization.yaml",
            "resources: [a.yaml]\ngenerators: [make.yaml]\ntransformers: [label.yaml]\nnamePrefix: p-",
        )
        .with("make.yaml", function("StarlarkRun", "sourceFile: make.star\nparams: {name: made}"))
        .with("make.star", script)
        .with("label.yaml", function("SetLabels", "labels: {k: 'on'}"))
        .with_program("funi-fn", &format!("exec {FUNI} fn exec"));
    let built = values(&succeed(&folder, "kustomize", "build --enable-alpha-plugins --enable-exec ."));
    let metadata: Vec<_> = built.iter().map(|resource| resource["metadata"].clone()).collect();
    assert_eq!(metadata, ["p-a", "p-made"].map(|name| json!({"name": name, "labels": {"k": "on"}})));
}

#[test]
#[ignore = "needs kpt"]
fn kpt_runs_built_in_functions() {
    let step =
        format!("pipeline: {{mutators: [{{exec: {FUNI} fn exec apply-setters, configMap: {{v: new}}}}]}}");
    let folder = Folder::new()
        .with("d/a.yaml", format!("{CM}v: old # kpt-set: ${{v}}\n"))
        .with("Kptfile", kptfile(&step));
    succeed(&folder, "kpt", "fn render --allow-exec");
    let script = "source=ctx.resource_list['items'][-1]['k'] = ctx.params['k']";
    succeed(&folder, "kpt", &format!("fn eval --exec '{FUNI} fn exec' -- \"{script}\" k=v"));
    assert_eq!(folder.text("d/a.yaml"), format!("{CM}v: new # kpt-set: ${{v}}\nk: v\n"));
}
