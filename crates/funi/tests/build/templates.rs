//! OpenFaaS's template repositories.

use crate::harness::{Site, funi, read};
use crate::images::httpd;
use crate::support::Package;
use crate::support::git::Repository;

const MANIFEST: &str = "language: page\nhandler_folder: site\nwelcome_message: Edit the page\n\
                        build_options: [{name: dev, packages: [make, gcc]}]";

fn templates(dockerfile: &str) -> Repository {
    let repository = Repository::new();
    repository.commit(&[
        ("template/page/template.yml", MANIFEST),
        ("template/page/Dockerfile", dockerfile),
        ("template/page/site/page", "first"),
        ("template/other/template.yml", "\u{feff}language: other\r\n"),
        ("template/other/function/main", ""),
    ]);
    repository
}

#[test]
#[ignore = "needs Git"]
fn pulled_templates_are_offered_and_an_edited_one_stays() {
    let (repository, package) = (templates(""), Package::new(""));
    repository.git(&["tag", "v1"]);
    repository.commit(&[("template/page/site/page", "second")]);
    let url = repository.path().display().to_string();
    assert_eq!(
        funi(&package, &format!("template pull {url}#v1")).unwrap(),
        "template/other\ntemplate/page\n"
    );
    assert!(
        funi(&package, "new --list")
            .unwrap()
            .lines()
            .any(|line| line.starts_with("page ") && line.ends_with("template/page"))
    );
    funi(&package, "new one --lang page").unwrap();
    assert_eq!(funi(&package, &format!("template pull {url}")).unwrap(), "");
    funi(&package, "new two --lang page").unwrap();
    funi(&package, &format!("template pull {url} --overwrite")).unwrap();
    funi(&package, "new three --lang page").unwrap();
    assert_eq!(
        ["one", "two", "three"].map(|name| read(&package, &format!("{name}/page"))),
        ["first", "first", "second"]
    );
    assert!(funi(&package, &format!("template pull {url}#v9")).unwrap_err().contains("has no revision v9"));
}

#[test]
#[ignore = "needs Git"]
fn a_template_reaches_nothing_outside_its_repository() {
    let (repository, package) = (templates(""), Package::new(""));
    let pull = format!("template pull {}", repository.path().display());
    package.write("private", "s3cret");
    std::os::unix::fs::symlink(
        package.path().join("private"),
        repository.path().join("template/other/function/link"),
    )
    .unwrap();
    repository.commit(&[]);
    assert!(funi(&package, &pull).unwrap_err().contains("leads out"));
    repository.commit(&[("template/other/template.yml", "handler_folder: ../..")]);
    assert!(funi(&package, &pull).unwrap_err().contains("`handler_folder`"));
    assert!(!package.path().join("template/other").exists());
}

#[test]
#[ignore = "needs Git and Podman"]
fn a_stack_names_the_repository_of_its_template() {
    let repository = templates(&httpd(
        "ARG ADDITIONAL_PACKAGE\nCOPY site/ .\nRUN echo $(cat page) $ADDITIONAL_PACKAGE >index.html",
    ));
    let package = Package::new("");
    let configuration = format!(
        "configuration:\n  templates:\n  - {{name: page, source: {}}}\n",
        repository.path().display()
    );
    package.write("stack.yml", &format!("provider: {{name: openfaas}}\n{configuration}"));
    let mut site = Site::new(package, &[]);
    assert!(site.funi("new f --lang page").unwrap().contains("Edit the page"));
    site.package().write("stack.yml", &(read(site.package(), "stack.yml") + "    build_options: [dev]\n"));
    site.package().write("f/page", "mine");
    assert!(site.funi("build -o debug").unwrap_err().contains("no build option `debug`; it has [dev]"));
    site.start(&[]);
    site.until_built("f", "mine make gcc\n");
    assert!(site.funi("template pull").unwrap().ends_with("\ntemplate/page\n"));
}
