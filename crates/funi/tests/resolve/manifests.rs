//! Manifests that others wrote, which are kept outside this repository.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::run;

fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name)
}

fn manifests(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| manifests(&entry.unwrap().path())).collect();
    }
    Vec::from_iter(
        path.extension().is_some_and(|kind| kind == "yaml" || kind == "yml").then(|| path.to_owned()),
    )
}

#[test]
#[ignore = "needs the collection of public manifests"]
fn every_manifest_resolves_to_a_fixed_point_unless_it_names_an_absent_file() {
    let manifests = manifests(&shared("manifests"));
    assert!(manifests.len() > 90);
    for path in manifests {
        let folder = path.parent().unwrap();
        let first = run(folder, &[path.to_str().unwrap()], "", &[]);
        let mut errors =
            first.stderr.lines().filter(|line| line.starts_with("error:") && !line.contains("package has"));
        assert!(errors.all(|error| error.contains("No such file")), "{}", first.stderr);
        assert_eq!(run(folder, &["-"], &first.stdout, &[]).stdout, first.stdout, "{}", path.display());
    }
}

#[test]
#[ignore = "needs the examples of the template proposal"]
fn the_proposals_examples_have_the_values_that_it_asks_for() {
    let list: Value =
        serde_json::from_str(&run(&shared("examples"), &["-o", "json"], "", &[]).stdout).unwrap();
    let spec = |name| {
        let function = list["items"].as_array().unwrap().iter().find(|item| item["metadata"]["name"] == name);
        &function.unwrap()["spec"]["functionSpec"]
    };
    assert_eq!(
        spec("with-defaults")["build"]["env"],
        json!({"FUNC_NAME": "myfunction", "FUNC_RETURN": "Hello world!"})
    );
    for name in ["with-new-values", "without-template"] {
        assert_eq!(
            spec(name)["build"]["env"],
            json!({"FUNC_NAME": "myfunction-new", "FUNC_RETURN": "Hello!"})
        );
    }
    assert_eq!(
        spec("with-scale-options")["serving"]["scaleOptions"],
        json!({"minReplicas": 0, "maxReplicas": 5})
    );
    let serving = &spec("sample-b")["serving"];
    assert_eq!(serving["scaleOptions"]["minReplicas"], 5);
    assert_eq!(serving["bindings"]["cron"]["metadata"][0]["value"], "@every 5s");
    assert_eq!(serving["triggers"][0]["metadata"], serving["triggers"][1]["metadata"]);
}
