//! Whatever goes wrong, every file stays whole and nothing outside the package is touched.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::harness::{CM, FUNI, Folder, for_each};

const LABEL: &str = "eval -i set-labels -- k=v";

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let levels: Vec<_> = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (text, expected) in [
        (format!("{CM}a0: &a0 x\n{}", levels.concat()).into_bytes(), "aliases expand to more than"),
        (format!("{CM}a: {}", "[".repeat(9999)).into_bytes(), "nested more than 200"),
        (format!("{CM}---\n{CM}kind: X\n").into_bytes(), "b.yaml:10:1: the key `kind` appears twice"),
        (format!("{CM}\tx: 1\n").into_bytes(), "b.yaml:5:"),
        ([CM.as_bytes(), b"x: \xe9\n"].concat(), "b.yaml:5: this is not UTF-8"),
    ] {
        Folder::of(CM).with("b.yaml", text).fails(LABEL, expected);
    }
}

/// A limit on the size of files fails a write as a full disk does.
#[test]
fn a_write_that_fails_leaves_every_file_as_it_was() {
    for count in [3, 40] {
        let folder =
            (0..count).fold(Folder::new(), |folder, index| folder.with(&format!("{index}.yaml"), CM));
        let new = "ctx.resource_list['items'].append({'apiVersion': 'v1', 'kind': 'X', 'metadata': {'name': 'x', 'namespace': 'n'}})";
        let folder = folder
            .with("large.yaml", format!("{CM}x: {}\n", "x".repeat(9999)))
            .with("f.star", for_each("r['k'] = 1") + new);
        let before = folder.snapshot();
        let limited = "trap '' XFSZ; ulimit -f 4; exec \"$0\" fn eval --star f.star";
        let outcome = folder.spawn(Command::new("sh").args(["-c", limited, FUNI]), "");
        assert!(outcome.code == Some(1) && outcome.stderr.contains("cannot write"), "{}", outcome.stderr);
        assert_eq!(folder.snapshot(), before);
    }
}

#[test]
fn a_resource_goes_nowhere_but_into_a_file_of_resources() {
    for (path, expected) in [
        ("../out.yaml", "leaves its package"),
        ("x/../../out.yaml", "leaves its package"),
        ("link/out.yaml", "cannot be written through `link`"),
        ("linked.yaml", "would replace this"),
        (".git/hooks.yaml", "cannot be written through `.git`"),
        ("README.md", "would replace this"),
        ("ignored.yaml", "would replace this"),
    ] {
        let script =
            for_each(&format!("r['metadata']['annotations']['config.kubernetes.io/path'] = '{path}'"));
        let folder =
            Folder::of(CM).with("f.star", script).with("README.md", "text").with("../outside/b.yaml", CM);
        let folder = folder.with(".krmignore", "ignored.yaml").with("ignored.yaml", CM);
        symlink("../outside", folder.path("link")).unwrap();
        symlink("../outside/b.yaml", folder.path("linked.yaml")).unwrap();
        folder.fails("eval --star f.star", expected);
    }
}

#[test]
fn functions_read_nothing_outside_the_package() {
    for (path, expected) in [
        ("../private", "outside the package"),
        ("/private", "outside the package"),
        ("link", "outside the package"),
        (".secrets/key", "cannot read from .secrets"),
    ] {
        let folder = Folder::of(&format!("{CM}f: x # include-file: {path}\n"))
            .with("f.star", format!("load('{path}', 'x')"));
        let folder = folder.with("../private", "x = 1").with(".secrets/key", "x = 1");
        symlink("../private", folder.path("link")).unwrap();
        for function in
            ["-i include-file".into(), "--star f.star".into(), format!("-i starlark -- sourceFile={path}")]
        {
            folder.fails(&format!("eval {function}"), expected);
        }
    }
}

#[test]
fn an_edit_made_meanwhile_is_not_overwritten() {
    let folder = Folder::of(CM).with_program("f", "echo '# mine' >> a.yaml; /bin/sed 's/name: a/name: b/'");
    assert!(folder.piped("eval --exec ./f", "").stderr.contains("a.yaml: this file changed while"));
    assert_eq!(folder.text("a.yaml"), format!("{CM}# mine\n"));
}

#[test]
fn a_file_keeps_its_mode() {
    for mode in [0o600, 0o666, 0o755] {
        let folder = Folder::of(CM);
        fs::set_permissions(folder.path("a.yaml"), fs::Permissions::from_mode(mode)).unwrap();
        folder.passes(LABEL);
        assert_eq!(folder.path("a.yaml").metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn the_copy_of_a_private_file_is_private() {
    let folder = Folder::of(CM);
    fs::set_permissions(folder.path("a.yaml"), fs::Permissions::from_mode(0o600)).unwrap();
    folder.passes("eval -o ../copy -i set-labels -- k=v");
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("../copy"), mode("../copy/a.yaml")), (0o700, 0o600));
    assert!(folder.text("../copy/a.yaml").contains("k: v"));
}

#[test]
fn a_resource_that_leaves_a_private_file_stays_private() {
    let script = for_each("r['metadata']['annotations']['config.kubernetes.io/path'] = 'b.yaml'");
    let folder = Folder::of(CM).with("f.star", script);
    fs::set_permissions(folder.path("a.yaml"), fs::Permissions::from_mode(0o600)).unwrap();
    folder.passes("eval --star f.star");
    assert_eq!(folder.path("b.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_ignore_file_holds_whatever_ends_its_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let folder = Folder::of(CM).with(".krmignore", format!("# mine{end}b.yaml{end}")).with("b.yaml", CM);
        folder.passes("eval -i set-labels -- k=v");
        assert_eq!(folder.text("b.yaml"), CM);
    }
}

#[test]
fn a_script_that_takes_all_memory_in_a_few_steps_is_ended_and_nothing_is_written() {
    for script in ["a = [1]\nfor _ in range(60): a = a + a", "a = list(range(2000000000))"] {
        let folder = Folder::of(CM).with("f.star", script);
        let before = folder.snapshot();
        assert!(!folder.fails("eval --star f.star", "memory").stderr.contains("panicked"));
        assert_eq!(folder.snapshot(), before);
    }
}
