//! Starlark handlers.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::json;

use crate::support::{Call, FUNI, Process, Reply, Up, eventually, free_port, server, starlark};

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
fn an_error_is_a_500_whose_cause_goes_to_the_log_alone() {
    let errors = [
        ("fail('private detail')", "private detail"),
        ("return 7", "`handle` returned a value of type int"),
        ("return response('', headers={'X-A': 'a\\r\\nX-B: b'})", "cannot stand in a header"),
        ("return response('', status=42)", "status 42"),
        ("return handle(request)", "stack"),
        ("ctx.params['x'] = 1", "mmutable"),
    ];
    let functions =
        errors.iter().enumerate().map(|(number, (body, _))| handler(&format!("f{number}"), body, ""));
    let up = Up::serving(&functions.collect::<String>());
    for (number, (_, logged)) in errors.iter().enumerate() {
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

#[test]
fn a_caller_that_leaves_during_a_send_ends_only_its_own_call() {
    let target = Up::serving(&server("target", "scaleOptions: {maxReplicas: 1}"));
    let url = format!("http://{}/function/target", target.address);
    let serving = format!(
        "bindings: {{api: {{type: bindings.http, metadata: [{{name: url, value: '{url}'}}]}}}}, \
         outputs: [{{name: web, component: api}}], scaleOptions: {{maxReplicas: 1}}"
    );
    let body = "return str(ctx.send('web', 'x', metadata={'path': 'sleep?' + request.query['ms']}).status)";
    let up = Up::serving(&handler("f", body, &serving));
    let leaving = up.request("GET", "/function/f?ms=20000").start().unwrap();
    target.process.wait_for("sleeping");
    let staying = up.request("GET", "/function/f?ms=4000").start().unwrap();
    drop(leaving);
    Reply::read(staying).unwrap().expect(200, "200");
    up.process.wait_for("cancelled");
    assert!(!up.process.output().contains("did not stop"));
}

#[test]
fn a_script_that_cannot_be_stopped_ends_its_replica_only_after_the_other_calls() {
    let body = "print('started ' + request.path)
if request.path == '/stuck':
  max(range(2000000000 + len(request.path)))
end = time.now() + time.parse_duration(request.query.get('for', '0s'))
while time.now() < end:
  pass
return 'fine'";
    let source = format!("load('time.star', 'time')\ndef handle(request):\n  {}", body.replace('\n', "\n  "));
    let up = Up::serving(&starlark("f", &source, "scaleOptions: {maxReplicas: 1}"));
    let [stuck, other] = ["stuck", "other?for=5s"]
        .map(|path| up.request("GET", &format!("/function/f/{path}")).start().unwrap());
    up.process.wait_for("started /stuck");
    drop(stuck);
    Reply::read(other).unwrap().expect(200, "fine");
    up.process.wait_for("the script did not stop when its call was cancelled");
}

#[test]
fn more_calls_than_threads_can_send_to_a_host_that_must_be_looked_up() {
    let outputs = TcpListener::bind("localhost:0").unwrap();
    let (port, outputs_port) = (free_port(), outputs.local_addr().unwrap().port().to_string());
    std::thread::spawn(move || {
        for mut connection in outputs.incoming().map(Result::unwrap) {
            BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
            connection.write_all(b"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    // Every thread is taken before the first handler sends.
    let script = "load('time.star', 'time')
def handle(request):
  while time.now().unix < int(request.query['at']):
    pass
  ctx.send('out', None)
  return 'sent'";
    let mut command = Command::new(FUNI);
    command.args(["helper", "starlark-pod"]).env("FUNI_SCRIPT", script).env("PORT", &port);
    command.env("DAPR_HOST", "localhost").env("DAPR_HTTP_PORT", outputs_port);
    let (_replica, address) = (Process::start(command), format!("127.0.0.1:{port}"));
    eventually("the replica", || TcpStream::connect(&address).ok());

    let path = format!("/?at={}", UNIX_EPOCH.elapsed().unwrap().as_secs() + 2);
    let calls: Vec<_> = (0..64).map(|_| Call::new(&address, "GET", &path).start().unwrap()).collect();
    for call in calls {
        Reply::read(call).unwrap().expect(200, "sent");
    }
}
