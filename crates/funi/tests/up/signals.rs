//! What a service manager's signals do.

use nix::sys::signal::Signal;

use crate::support::{Package, Reply, Up, eventually, has_ended, server, starlark};

#[test]
fn a_hangup_loads_the_package_again() {
    // No watch sees a write through another name of the same file.
    let package = Package::new(&server("f", "params: {MESSAGE: old}"));
    let other_name = package.path().parent().unwrap().join("elsewhere/functions.yaml");
    std::fs::create_dir(other_name.parent().unwrap()).unwrap();
    std::fs::hard_link(package.path().join("functions.yaml"), &other_name).unwrap();
    let up = package.up();
    up.get("f").expect(200, "old");
    std::fs::write(other_name, server("f", "params: {MESSAGE: new}")).unwrap();
    up.process.signal(Signal::SIGHUP);
    eventually("the reload", || (up.get("f").text() == "new").then_some(()));
}

#[test]
fn sigterm_to_every_process_drains_a_starlark_call_and_leaves_nothing() {
    let script = "load('time.star', 'time')\ndef handle(request):\n  print('began')\n  start = time.now()\n  for _ in range(1000000000):\n    if time.now() - start > time.second:\n      return 'done'";
    let mut up = Up::serving(&(starlark("f", script, "") + &server("idle", "")));
    let idle = up.get("idle/pid").text();
    let call = up.request("GET", "/function/f").start().unwrap();
    up.process.wait_for("f | began");
    up.terminate_every_process();
    Reply::read(call).unwrap().expect(200, "done");
    assert!(up.process.exit().success());
    eventually("the replica's end", || has_ended(&idle).then_some(()));
}
