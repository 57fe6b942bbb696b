//! `catalog build`, `keygen` and `sign`.

use crate::harness::{BUILD, Desk, GREETER, LATEST};

#[test]
fn a_build_is_reproducible_whatever_editor_saved_the_sources() {
    let desk = Desk::built();
    for file in desk.passes("find registry/publishers -type f").lines() {
        desk.write(file, format!("\u{feff}{}", desk.text(file).replace('\n', "\r\n")));
    }
    desk.passes("SOURCE_DATE_EPOCH=1798890000 funi catalog build registry -o again && diff -r site again");
}

#[test]
fn a_snapshot_is_never_overwritten() {
    let desk = Desk::built();
    let first = desk.text("site/catalogs/acme/v20270102.yaml");
    desk.prints("funi catalog build registry --date 2027-03-01", "0 catalogs changed");
    desk.release("1.0.0", "1.1.0", "Hi");
    assert_eq!(desk.text("site/catalogs/acme/v20270102.yaml"), first);
    assert_eq!(desk.text("site/catalogs/acme/v20270102.2.yaml"), desk.text(LATEST));
    assert_eq!(desk.passes("ls site/catalogs/acme"), "latest.yaml\nv20270102.2.yaml\nv20270102.yaml\n");

    desk.edit(&format!("{GREETER}/handler.star"), "Hi", "Ho");
    desk.fails(BUILD, "acme/greeter@1.1.0 was published with other content");
    desk.edit(&format!("{GREETER}/template.yaml"), "1.1.0", "1.0.0");
    desk.fails(BUILD, "acme/greeter@1.0.0 was published with other content");
    desk.passes(&format!("rm -r {GREETER}"));
    desk.fails("funi catalog build registry --date 2026-12-31", "before its newest snapshot");
    desk.prints(BUILD, "acme/greeter@1.1.0 is gone");
    assert!(!desk.path("site/functions/acme/greeter.html").exists());
}

#[test]
fn nothing_private_is_published() {
    let desk = Desk::with_registry();
    desk.write(&format!("{GREETER}/.secrets/token"), "hunter2");
    desk.passes(&format!("{BUILD} && ! grep -r hunter2 site"));
    desk.passes(&format!("ln -s .secrets/token {GREETER}/link && funi catalog keygen {GREETER}/a.key"));
    let output = desk.fails(BUILD, "link: error: a symbolic link");
    assert!(output.contains("a.key: error: this is a private key"), "{output}");
}

#[test]
fn a_build_leaves_another_website_alone() {
    let desk = Desk::with_registry();
    desk.write("site/index.html", "Ours");
    desk.fails(BUILD, "holds another website");
}

#[test]
fn a_key_is_private_and_signs_only_its_publishers_catalog() {
    let desk = Desk::with_registry();
    desk.passes("echo '# Ours' >> registry/publishers/acme/publisher.yaml");
    desk.prints("funi catalog keygen --publisher registry/publishers/acme && ls -l funi.key", "-rw-------");
    assert!(desk.text("registry/publishers/acme/publisher.yaml").contains("# Ours"));
    desk.fails("funi catalog keygen", "a key is never overwritten");
    desk.passes(&format!("funi catalog keygen other.key && {BUILD}"));
    desk.fails(&format!("funi catalog sign {LATEST} --key other.key"), "has another `publicKey`");
    desk.passes(&format!("funi catalog sign && cmp {LATEST}.sig site/catalogs/acme/v20270102.yaml.sig"));
    desk.release("1.0.0", "1.1.0", "Hi");
    assert!(!desk.path(&format!("{LATEST}.sig")).exists());
}
