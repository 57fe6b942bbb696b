//! The expected texts are what Go's interpreter and kpt's modules print for the same scripts.

use std::cell::{Cell, RefCell};

use super::*;

fn run_with(source: &str, prepare: impl FnOnce(&mut Host<'_>) + Send) -> Result<String, Failure> {
    on_large_stack(|| {
        let printed = RefCell::new(Vec::new());
        let print = |line: &str| printed.borrow_mut().push(line.to_owned());
        let globals = globals().build();
        let mut host = Host::new(&globals);
        host.print = &print;
        prepare(&mut host);
        host.define("main.star", source)?;
        Ok(printed.take().join("\n"))
    })?
}

fn run(source: &str) -> Result<String, Failure> {
    run_with(source, |_| {})
}

/// Runs the file's paragraphs, each of which ends in `# -> ` and what it prints.
#[test]
fn scripts_print_what_kpt_prints() {
    let cases = include_str!("../testdata/dialect.star").split("\n\n").skip(1);
    let wrong: Vec<_> = cases
        .filter_map(|case| {
            let expected: Vec<_> = case.lines().filter_map(|line| line.strip_prefix("# -> ")).collect();
            let printed = run(case).unwrap_or_else(|failure| failure.traceback());
            (printed != expected.join("\n")).then(|| format!("{case}\n{printed}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_traceback_has_the_lines_of_the_source() {
    let source = "\u{feff}def f(n):\r\n\twhile n: n -= 1\r\n\twhile True:\r\n\t\tfail('x', 1)\r\nf(2)\r\n";
    let failure = run(source).unwrap_err();
    let frames: Vec<_> =
        failure.frames.iter().map(|frame| (frame.function.as_str(), frame.place.line)).collect();
    assert_eq!(frames, [("<toplevel>", 5), ("f", 4)]);
    assert_eq!(failure.message, "fail: x 1");
}

#[test]
fn every_kind_of_line_break_ends_a_comment() {
    for line_break in ["\n", "\r\n", "\r"] {
        assert_eq!(run(&["# note", "if True:", "  print(1)"].join(line_break)).unwrap(), "1");
    }
}

#[test]
fn recursion_goes_deep_and_then_fails_cleanly() {
    let count = "def count(n):\n  return 1 + count(n - 1) if n else 0\n";
    assert_eq!(
        run(&format!("{count}print(count({}))", CALL_DEPTH - 10)).unwrap(),
        (CALL_DEPTH - 10).to_string()
    );
    let failure = run(&format!("{count}count(-1)")).unwrap_err();
    assert!(failure.message.contains("stack overflow"), "{failure}");
    assert!(failure.traceback().lines().count() < 30);
}

#[test]
fn limits_end_a_runaway_script() {
    let failure = run_with("while True: pass", |host| host.cancelled = &|| true).unwrap_err();
    assert!(failure.message.contains("cancelled"), "{failure}");
    let grows = "x = []\nwhile True: x.append('a' * 1000)";
    let failure = run_with(grows, |host| host.heap_limit = Some(1 << 20)).unwrap_err();
    assert!(failure.message.contains("limit"), "{failure}");
    assert!(run(&"(".repeat(100_000)).unwrap_err().message.contains("nested"));
    assert!(run(&format!("x = {}1", "-".repeat(100_000))).unwrap_err().message.contains("chained"));
    assert_eq!(run(&format!("print(len([{}]))", "1 + 1,".repeat(20_000))).unwrap(), "20000");
}

#[test]
fn check_finds_errors_without_running() {
    assert_eq!(check("f", "load('lib.star', 'x')\nfail(ctx, x)", &["ctx"]), Ok(()));
    let failure = check("f", "def handle(r):\n  return respnse(r)", &["response"]).unwrap_err();
    assert!(failure.to_string().starts_with("f:2:10: "), "{failure}");
    assert!(failure.message.contains("respnse"));
    assert_eq!(check("f", "x = 1\nif x\n  pass", &[]).unwrap_err().place.unwrap().line, 2);
}

#[test]
fn what_cannot_be_bridged_is_an_error() {
    for (source, expected) in [
        ("load('http.star', 'http')\nhttp.get('x')", "`http.get` is not available"),
        ("load('nope.star', 'x')", "there is no module `nope.star`"),
        ("'é'[0]", "cut a character"),
        ("load('encoding/json.star', 'json')\nx = []\nx.append(x)\njson.encode(x)", "holds itself"),
    ] {
        let failure = run(source).unwrap_err();
        assert!(failure.message.contains(expected), "{failure}");
    }
}

#[test]
fn files_load_once_and_not_in_circles() {
    let runs = Cell::new(0);
    let print = |_: &str| runs.set(runs.get() + 1);
    let read_file = |path: &str, _: &str| {
        let text = if path == "a.star" { "print()\nx = 1" } else { "load('loop.star', 'y')" };
        Ok(SourceFile { name: path.into(), text: text.into() })
    };
    let globals = globals().build();
    let mut host = Host::new(&globals);
    host.print = &print;
    host.read_file = Some(&read_file);
    host.define("main", "load('a.star', 'x')\nload('a.star', y='x')").unwrap();
    assert_eq!(runs.get(), 1);
    let failure = host.define("main", "load('loop.star', 'y')").unwrap_err();
    assert!(failure.message.contains("loop.star -> loop.star"), "{failure}");
}

#[test]
fn a_bad_escape_beside_a_wide_character_is_an_error_with_its_line() {
    for source in ["\nf\"\"\"f003e\",\"\\u00˜Sn\"\"\"", "\na = \"\\u00é\"", "\na = '\\x€'"] {
        assert_eq!(crate::parse("main", source).unwrap_err().place.unwrap().line, 2, "{source}");
    }
}
