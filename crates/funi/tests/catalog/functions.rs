//! Pipelines and `fn eval` with the configuration functions of catalogs.

use crate::harness::{BUILD, Desk, LABELS, LATEST};

const STEP: &str = "configPath: config.yaml";
const CATALOG: &str = "../site/catalogs/acme/latest.yaml";
const RENDER: &str = "funi fn render app --trusted-catalog site/catalogs/acme/latest.yaml";
const TOOL: &str = "#!/bin/sh\nsed 's/team: a/team: tool/'\n";

#[test]
fn a_step_finds_its_function_by_kind_and_is_checked_against_its_schema() {
    let desk = Desk::built();
    desk.package(CATALOG, STEP, "RequireLabels", "spec:\n  labels: [team]");
    desk.prints(RENDER, "[PASS] \"acme/require-labels\"");
    desk.edit("app/config.yaml", "[team]", "[tier]");
    desk.fails(RENDER, "the label `tier` is missing");
    desk.edit("app/config.yaml", "labels: [tier]", "labels: [1]\n  lables: []");
    let output = desk.fails(RENDER, "config.yaml:6:12: spec.labels[0]: 1 is not of type \"string\"");
    assert!(
        output.contains("config.yaml:7:3: spec: unknown field `lables`") && !output.contains("is missing"),
        "{output}"
    );
    desk.edit("app/config.yaml", "/v1", "/v2");
    desk.fails(RENDER, "no trusted catalog has a function for RequireLabels of fn.acme.example/v2");
}

#[test]
fn a_published_script_gets_its_defaults_and_loads_only_its_own_files() {
    let desk = Desk::with_registry();
    desk.edit(
        &format!("{LABELS}/definition.yaml"),
        "type: array",
        "type: array\n                  default: [owner]",
    );
    desk.write(&format!("{LABELS}/main.star"), "load('lib/say.star', 'say')\nsay(ctx.params['labels'])\n");
    desk.write(&format!("{LABELS}/lib/say.star"), "def say(labels):\n  print('wants', labels)\n");
    desk.package(CATALOG, STEP, "RequireLabels", "spec: {}");
    desk.write("app/lib/say.star", "fail('the package')");
    desk.prints(&format!("{BUILD} && {RENDER}"), "wants [\"owner\"]");
    assert!(!desk.text("app/config.yaml").contains("owner"));
}

#[test]
fn eval_finds_a_function_by_its_configuration_and_saves_it() {
    let desk = Desk::built();
    desk.package(
        CATALOG,
        "{image: set-labels, configMap: {a: b}}",
        "RequireLabels",
        "spec: {labels: [team]}",
    );
    desk.fails("funi fn eval app --fn-config app/config.yaml", "which you have not trusted");
    desk.passes(&format!(
        "funi fn eval app --fn-config app/config.yaml --trusted-catalog {LATEST} --save --type validator"
    ));
    desk.prints(RENDER, "executed 2 function(s)");
}

#[test]
fn a_catalog_in_the_package_is_none_of_its_resources() {
    let desk = Desk::built();
    desk.package("catalog.yaml", "{image: 'set-labels:v0.1', configMap: {tier: web}}", "RequireLabels", "");
    desk.passes(&format!(
        "cp {LATEST} app/catalog.yaml && funi catalog trust app/catalog.yaml && funi fn render app"
    ));
    assert_eq!(desk.text("app/catalog.yaml"), desk.text(LATEST));
    let output = desk.passes("funi resolve app");
    assert!(output.contains("tier: web") && !output.contains("KRMFunctionCatalog"), "{output}");
}

#[test]
fn the_proposals_own_catalogs_are_read() {
    let desk = Desk::new();
    let catalog = "apiVersion: kustomize.io/v1\nkind: Catalog\nspec:\n  krmFunctions:\n  - group: example.com\n    \
        kind: JavaApplication\n    publisher: example.com\n    description: An application\n    versions: [{name: v1}]\n    \
        runtime: {container: {image: 'example.com/java:v1', requireFilesystem: true}}\n";
    desk.write("catalog.yaml", catalog);
    desk.prints(
        "funi catalog show example.com/java-application --trusted-catalog catalog.yaml",
        "reading the package's files",
    );
    desk.write("app/a.yaml", "{apiVersion: example.com/v1, kind: JavaApplication, metadata: {name: a}}");
    desk.fails("funi fn eval app --fn-config app/a.yaml --trusted-catalog catalog.yaml", "has no `sha256`");
}

/// With the function `acme/tool`, whose executable is downloaded from `site/NAME`.
fn with_tool(desk: &Desk, name: &str) {
    let (uri, digest) = (format!("{}/{name}", desk.serve()), desk.digest(&format!("site/{name}")));
    let platforms = ["linux", "darwin"].map(|os| {
        ["amd64", "arm64"]
            .map(|arch| format!("{{bin: tool, os: {os}, arch: {arch}, uri: '{uri}', sha256: '{digest}'}}"))
    });
    desk.define("tool", "Tool", &format!("{{exec: {{platforms: [{}]}}}}", platforms.concat().join(", ")));
    desk.package(CATALOG, STEP, "Tool", "");
    desk.passes(BUILD);
}

#[test]
fn a_swapped_executable_is_refused() {
    let desk = Desk::new_with_tool();
    desk.write("site/tool", "#!/bin/sh\ntouch ran\n");
    desk.fails(RENDER, "the executable of acme/tool is refused");
    desk.write("site/tool", TOOL);
    desk.prints(&format!("{RENDER} && rm site/tool && {RENDER} && cat app/shop.yaml"), "team: tool");
    desk.fails(
        &format!("echo 'touch ran' | tee -a $XDG_CACHE_HOME/funi/*/programs/*/tool && {RENDER}"),
        "was swapped",
    );
    assert!(!desk.path("ran").exists());
}

#[test]
fn an_executable_comes_out_of_an_archive() {
    let desk = Desk::with_registry();
    desk.write("dist/tool", TOOL);
    desk.passes("mkdir site && tar czf site/tool.tar.gz dist");
    with_tool(&desk, "tool.tar.gz");
    desk.prints(&format!("{RENDER} && cat app/shop.yaml"), "team: tool");
}

#[test]
fn a_packages_executable_runs_if_a_catalog_has_its_digest() {
    let desk = Desk::new_with_tool();
    desk.package(CATALOG, "exec: ./tool", "Tool", "");
    desk.prints(&format!("mv site/tool app && {RENDER} && cat app/shop.yaml"), "team: tool");
    desk.fails(&format!("echo >> app/tool && {RENDER}"), "no trusted catalog has its SHA-256");
    desk.write("app/tool", TOOL);
    desk.edit("app/Kptfile", "./tool", "./tool --other");
    desk.fails(RENDER, "pass --allow-exec");
}

impl Desk {
    fn new_with_tool() -> Self {
        let desk = Self::with_registry();
        desk.write("site/tool", TOOL);
        with_tool(&desk, "tool");
        desk
    }
}

#[test]
fn an_image_runs_only_as_listed_and_with_what_its_entry_declares() {
    let desk = Desk::with_registry();
    let digest = format!("sha256:{}", "a".repeat(64));
    desk.define(
        "closed",
        "Closed",
        &format!("{{container: {{image: 'localhost/closed:v1.2.0', sha256: '{digest}'}}}}"),
    );
    desk.define(
        "open",
        "Open",
        &format!("{{container: {{image: 'localhost/open@{digest}', requireNetwork: true}}}}"),
    );
    // An engine that says how it was called.
    desk.write("engine", "#!/bin/sh\necho \"$@\" >&2\ncat\n");
    desk.passes(&format!("{BUILD} && mkdir bin && install engine bin/docker"));
    let render = format!("PATH=$PWD/bin:$PATH KRM_FN_RUNTIME=docker {RENDER}");
    let confined = format!("--network none --user 65534:65534 localhost/closed@{digest}");
    for step in [STEP, "image: localhost/closed:v1.2.0", "{image: localhost/closed, tag: '~1.2'}"] {
        desk.package(CATALOG, step, "Closed", "");
        desk.prints(&render, &confined);
    }
    for image in [
        "localhost/closed:v2".to_owned(),
        "localhost/other".into(),
        format!("localhost/closed@{}", digest.replace("aa", "bb")),
    ] {
        desk.package(CATALOG, &format!("image: {image}"), "Closed", "");
        desk.fails(&render, &format!("no trusted catalog lists the image {image}"));
    }
    desk.fails(
        &format!("funi fn eval app -i localhost/other --trusted-catalog {LATEST}"),
        "no trusted catalog lists",
    );
    let asks =
        |wish: &str| format!("  annotations:\n    config.kubernetes.io/function: 'container: {{{wish}}}'");
    desk.package(CATALOG, STEP, "Closed", &asks("mounts: [{src: /, dst: /host}]"));
    desk.fails(&render, "does not declare with `requireStorageMount`");
    desk.package(CATALOG, STEP, "Closed", &asks("network: true"));
    desk.fails(
        &render,
        "acme/closed: its configuration asks for the network, which its entry does not declare",
    );
    desk.prints(&format!("{render} --allow-network"), "--network host");
    desk.package(CATALOG, STEP, "Open", &asks("network: true"));
    desk.prints(&render, "--network host");
}
