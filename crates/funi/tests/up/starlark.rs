//! Starlark handlers.

use serde_json::json;

use crate::support::{Up, starlark};

fn handler(name: &str, body: &str, serving: &str) -> String {
    starlark(
        name,
        &format!(
            "load('encoding/base64.star', 'base64')\ndef handle(request):\n  {}\n",
            body.replace('\n', "\n  ")
        ),
        serving,
    )
}

#[test]
fn a_handler_sees_the_request_and_its_context() {
    let body = "return [request.method, request.path, request.query, request.headers['x-mixed'], request.body, \
                request.json(), ctx.environment['COLOUR'], base64.encode('hi')]";
    let up = Up::serving(&handler("f", body, "params: {COLOUR: green}"));
    let call = up.request("PUT", "/function/f/a%20b?q=x+y&é=%C3%A9&q=second".replace('é', "%C3%A9").as_str());
    let text = r#"{"n": 1.5, "big": 9007199254740993}"#;
    let reply = call.header("X-Mixed", "Case").body(text).send();
    assert_eq!(reply.header("content-type"), Some("application/json"));
    let parsed = json!({"n": 1.5, "big": 9_007_199_254_740_993_u64});
    assert_eq!(
        reply.json(),
        json!(["PUT", "/a b", {"q": "x y", "é": "é"}, "Case", text, parsed, "green", "aGk="])
    );
}

#[test]
fn what_a_handler_returns_decides_the_reply() {
    let up = Up::serving(
        &[
            handler("text", "return '<b>'", ""),
            handler("nothing", "return None", ""),
            handler(
                "custom",
                "return response({'a': 1}, status=201, headers={'X-Mine': 'yes', 'Content-Length': 99})",
                "",
            ),
            handler("page", "return response('<p>', headers={'Content-Type': 'text/html'})", ""),
        ]
        .concat(),
    );
    let text = up.request("GET", "/function/text").header("Content-Type", "text/html").send();
    assert_eq!(text.header("content-type"), Some("text/plain; charset=utf-8"));
    text.expect(200, "<b>");
    up.get("nothing").expect(204, "");
    let custom = up.get("custom");
    assert_eq!(custom.header("x-mine"), Some("yes"));
    custom.expect(201, r#"{"a":1}"#);
    assert_eq!(up.get("page").header("content-type"), Some("text/html"));
}

#[test]
fn a_fault_is_a_500_whose_cause_goes_to_the_log_alone() {
    let faults = [
        ("fail('private detail')", "private detail"),
        ("return 7", "`handle` returned a value of type int"),
        ("return response('', headers={'X-A': 'a\\r\\nX-B: b'})", "cannot stand in a header"),
        ("return response('', status=42)", "status 42"),
        ("return handle(request)", "stack"),
        ("ctx.params['x'] = 1", "mmutable"),
    ];
    let functions =
        faults.iter().enumerate().map(|(number, (body, _))| handler(&format!("f{number}"), body, ""));
    let up = Up::serving(&functions.collect::<String>());
    for (number, (_, logged)) in faults.iter().enumerate() {
        up.get(&format!("f{number}")).expect(500, "the function failed; its log says why\n");
        up.process.wait_for(logged);
    }
}

#[test]
fn bad_json_is_a_400_and_a_body_that_is_no_text_passes_as_bytes() {
    let up = Up::serving(
        &[handler("json", "return [request.json()]", ""), handler("text", "return request.body", "")]
            .concat(),
    );
    up.post("json", "{").expect_part(400, "not JSON");
    assert_eq!(up.post("text", [0xff, 0xfe]).bytes().unwrap(), [0xff, 0xfe]);
}

#[test]
fn a_runaway_script_fails_its_own_call_alone() {
    let body = "kind = request.query.get('kind')
hoard = {}
while kind == 'loop':
  pass
while kind == 'grow':
  hoard[len(hoard)] = 'x' * 100000
if kind == 'double':
  hoard = 'x' * 1000000
  while True:
    hoard += hoard
if kind == 'builtin':
  max(range(2000000000 + len(kind)))
return 'fine'";
    let up = Up::serving(
        &[handler("wild", body, "params: {exec_timeout: 2s}"), handler("tame", "return 'fine'", "")].concat(),
    );
    for kind in ["loop", "grow", "double", "builtin"] {
        assert!(up.get(&format!("wild?kind={kind}")).status >= 500, "{kind}");
        up.get("tame").expect(200, "fine");
        up.get("wild").expect(200, "fine");
    }
}

#[test]
fn a_looping_call_does_not_hold_up_the_next() {
    let up = Up::serving(&handler(
        "f",
        "if request.query:\n  print('looping')\n  while True:\n    pass\nreturn 'fine'",
        "",
    ));
    let _looping = up.request("GET", "/function/f?loop=1").start().unwrap();
    up.process.wait_for("f | looping");
    up.get("f").expect(200, "fine");
}
