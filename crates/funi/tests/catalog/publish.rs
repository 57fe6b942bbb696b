//! `catalog build`, `keygen` and `sign`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::harness::{BUILD, Desk, GREETER, LABELS, LATEST};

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
    desk.write(&format!("{GREETER}/.gitignore"), "*.env\n!.secrets\n");
    for path in [".secrets/token", "local.env", "sign.key", "handler.star~"] {
        desk.write(&format!("{GREETER}/{path}"), "hunter2");
    }
    desk.write(&format!("{GREETER}/notes.txt"), "It starts with -----BEGIN PRIVATE KEY-----.");
    desk.passes(&format!("{BUILD} && ! grep -r hunter2 site && grep -q notes.txt {LATEST}"));

    desk.passes(&format!("ln -s .secrets/token {GREETER}/link && funi catalog keygen"));
    let key = desk.text("funi.key");
    let holders = [
        ("a.pem", format!("\u{feff}# Ours\r\n{key}")),
        ("account.json", serde_json::json!({"private_key": key}).to_string()),
        ("sign.star", format!("KEY = {key:?}")),
    ];
    for (path, text) in &holders {
        desk.write(&format!("{GREETER}/{path}"), text);
    }
    let output = desk.fails(BUILD, "link: error: a symbolic link");
    for (path, _) in holders {
        assert!(output.contains(&format!("{path}: error: this holds a private key")), "{output}");
    }
}

#[test]
fn builds_at_once_give_each_content_its_own_snapshot() {
    let desk = Desk::with_registry();
    let script = format!(
        "for n in 1 2 3 4; do cp -r registry r$n; echo $n >> r$n/{}/README.md; done
         for n in 1 2 3 4; do funi catalog build r$n --date 2027-01-02 > log$n 2>&1 & done; wait; ls site/catalogs/acme",
        LABELS.trim_start_matches("registry/")
    );
    assert_eq!(desk.passes(&script).matches("v20270102").count(), 4);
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
    let push = format!("funi catalog push {}/acme:latest {LATEST}", desk.serve().replace("http", "oci"));
    desk.fails(&format!("cp site/catalogs/acme/v20270102.yaml.sig {LATEST}.sig && {push}"), "sign it again");
}

#[test]
fn a_snapshots_tag_is_not_pushed_while_the_registry_cannot_say_what_it_holds() {
    let (desk, listener) = (Desk::built(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, (sender, calls)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut call in listener.incoming().flatten() {
            let lines = BufReader::new(&call).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let status = if head.contains("/manifests/") { 503 } else { 200 };
            _ = sender.send(head);
            _ = write!(call, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
    });
    desk.fails(&format!("funi catalog push {address}/acme:v20270102 {LATEST}"), "503");
    assert!(calls.try_iter().all(|head| head.starts_with("GET")));
}
