//! What was accepted outlives the process.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::queued::wait_until_delivered;
use crate::script;
use crate::support::{FUNI, Package, Up, outcome, shell};

#[test]
fn what_was_deployed_survives_a_kill() {
    let up = Up::serving("");
    up.api("POST", "namespace/", &json!({"name": "dev"}));
    up.api("POST", "secrets", &json!({"name": "key", "value": "kept"}));
    for name in ["f", "gone"] {
        up.api("POST", "functions", &script(name, "return ctx.secret('key')", &json!({"secrets": ["key"]})));
    }
    up.api("DELETE", "functions", &json!({"functionName": "gone"}));
    let (password, created) =
        (up.password(), up.read("function/f")["createdAt"].as_str().unwrap()[..19].to_owned());

    let up = up.restart();
    up.get("f").expect(200, "kept");
    assert_eq!(
        (up.get("gone").status, up.read("namespaces"), up.password()),
        (404, json!(["dev", "openfaas-fn"]), password)
    );
    assert!(up.read("function/f")["createdAt"].as_str().unwrap().starts_with(&created));
}

fn delivered(up: &Up) -> BTreeSet<String> {
    wait_until_delivered(up);
    std::fs::read_dir(up.package.path().join("seen"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect()
}

fn recorder(serving: &str) -> Package {
    let package = Package::new(&shell("f", "serializing", ": > seen/$Http_X_Call_Id", serving));
    std::fs::create_dir(package.path().join("seen")).unwrap();
    package
}

#[test]
fn no_accepted_call_is_lost_whenever_the_process_is_killed() {
    let (mut up, accepted) = (recorder("").up(), Mutex::new(BTreeSet::new()));
    for milliseconds in [40, 7, 90, 23, 61, 130] {
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    let replies = (0..150)
                        .map_while(|_| up.request("POST", "/async-function/f").body("x").try_send().ok());
                    for reply in replies {
                        accepted.lock().unwrap().insert(reply.header("x-call-id").unwrap().to_owned());
                    }
                });
            }
            std::thread::sleep(Duration::from_millis(milliseconds));
            up.process.signal(Signal::SIGKILL);
        });
        up = up.restart();
    }
    let accepted = accepted.into_inner().unwrap();
    assert!(!accepted.is_empty() && accepted.is_subset(&delivered(&up)));
}

#[test]
fn a_disk_that_takes_no_more_refuses_calls_and_loses_none() {
    let package = recorder("secrets: [later]");
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -f 2000; exec \"$0\" up --listen 127.0.0.1:0", FUNI]);
    command.current_dir(package.path()).env("XDG_STATE_HOME", package.home());
    let up = package.up_by(command);
    let replies = (0..100).map(|_| up.request("POST", "/async-function/f").body(vec![b'x'; 100_000]).send());
    let (accepted, refused): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.status == 202);
    assert!(
        !accepted.is_empty()
            && !refused.is_empty()
            && refused.iter().all(|reply| matches!(reply.status, 503 | 507))
    );
    up.request("GET", "/healthz").send().expect(200, "OK\n");

    up.package.write(".secrets/later", "now");
    let accepted: BTreeSet<_> =
        accepted.iter().map(|reply| reply.header("x-call-id").unwrap().to_owned()).collect();
    assert_eq!(delivered(&up.restart()), accepted);
}

#[test]
fn the_state_of_a_newer_release_is_left_alone() {
    let Up { process, package, .. } = Up::serving("");
    let database =
        std::path::PathBuf::from(process.word_after("its password is in ")).with_file_name("funi.db");
    drop(process);
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&database).unwrap();
    let complaint = outcome(package.funi().args(["up", "--listen", "127.0.0.1:0"]), "").unwrap_err();
    assert!(complaint.contains("version 99, is that of a newer funi"), "{complaint}");
    assert!(std::fs::read(&database).unwrap() == before);
}
