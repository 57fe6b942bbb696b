//! Secrets from the package.

use crate::support::{Package, eventually, shell, starlark};

const SECRET: &str =
    "---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: correct-horse}\n";

#[test]
fn a_function_reads_its_own_secrets_and_the_log_shows_none() {
    let script = "def handle(request):\n  print('got', ctx.secret('password'))\n  return ctx.secret(request.query['name'])";
    let list = "ls $FUNI_SECRETS; cat $FUNI_SECRETS/*";
    let package = Package::new(
        &[
            SECRET,
            &starlark("script", script, "secrets: [db]"),
            &shell("program", "serializing", list, "secrets: [token]"),
        ]
        .concat(),
    );
    package.write(".secrets/token", "battery-staple");
    let up = package.up();
    up.get("program").expect(200, "token\nbattery-staple");
    up.get("script?name=password").expect(200, "correct-horse");
    for foreign in ["token", "../secrets/password", "/etc/passwd"] {
        assert_eq!(up.get(&format!("script?name={foreign}")).status, 500);
    }
    up.process.wait_for("script | got [secret]");
    assert!(!up.process.output().contains("correct-horse"));
}

#[test]
fn a_function_follows_its_secret_from_missing_to_changed_to_deleted() {
    let functions = [
        shell("f", "serializing", "cat $FUNI_SECRETS/token", "secrets: [token]"),
        shell("g", "serializing", "true", ""),
    ];
    let up = Package::new(&functions.concat()).up();
    up.get("f").expect(502, "function f cannot start: secret `token` does not exist\n");
    assert_eq!(up.get("g").status, 200);
    for value in ["first", "second"] {
        up.package.write(".secrets/token", value);
        eventually(value, || (up.get("f").text() == value).then_some(()));
    }
    std::fs::remove_file(up.package.path().join(".secrets/token")).unwrap();
    eventually("the stall", || (up.get("f").status == 502).then_some(()));
}
