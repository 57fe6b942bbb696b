//! One story through all of Funicular: a signed catalog, parameters, a pipeline, one machine, a cluster and a broker.

use crate::harness::{kubectl, shared, wait};
use crate::support::{Desk, Process, eventually, free_port};

/// Where both this machine and the pods reach a server of the test's.
const HOST: &str = "10.244.0.1";

const TEMPLATE: &str = r#"
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata: {name: pricer}
spec:
  release: 1.0.0
  params:
    - {name: broker, type: string}
    - {name: cents, type: integer, minimum: 1}
  functionSpec:
    handler: {lang: starlark, path: handler.star}
    serving:
      pubsub:
        bus: {type: pubsub.redis, metadata: [{name: redisHost, value: "{{params.broker}}"}]}
      inputs: [{name: orders, component: bus, topic: orders}]
      outputs: [{name: invoices, component: bus, topic: invoices}]
"#;

const HANDLER: &str = r#"
def handle(request):
    total = request.json()["count"] * ctx.params["cents"]
    ctx.send("invoices", "%d cents in %s" % (total, ctx.environment["CURRENCY"]))
"#;

const KPTFILE: &str = "
apiVersion: kpt.dev/v1
kind: Kptfile
metadata: {name: shop}
pipeline:
  mutators: [{image: starlark, configMap: {sourceFile: currency.star, currency: EUR}}]
";

const STEP: &str = r#"
for resource in ctx.resource_list["items"]:
    if resource["kind"] == "Function":
        resource["spec"]["functionSpec"] = {"serving": {"params": {"CURRENCY": ctx.params["currency"]}}}
"#;

/// Gives the catalog's URL.
fn publish(desk: &Desk) -> String {
    desk.passes(
        "funi catalog init registry --publisher acme --type community --maintainer team@acme.example",
    );
    let example = "params: {broker: 'redis:6379', cents: 100}";
    let files = [
        ("template.yaml", TEMPLATE),
        ("handler.star", HANDLER),
        ("README.md", "Prices orders."),
        ("examples/euro.yaml", example),
    ];
    for (file, text) in files {
        desk.write(&format!("registry/publishers/acme/functions/pricer/{file}"), text);
    }
    desk.passes(
        "funi catalog keygen acme.key --publisher registry/publishers/acme && funi catalog check registry",
    );
    desk.passes("funi catalog build registry -o site && funi catalog sign site --key acme.key");
    format!("{}/catalogs/acme/latest.yaml", desk.serve())
}

#[test]
#[ignore = "needs a cluster and redis-server"]
fn a_catalogs_template_prices_orders_on_a_laptop_and_then_on_the_cluster() {
    let (_turn, desk, port) = (shared(), Desk::new(), free_port());
    let catalog = publish(&desk);
    let redis = format!("exec redis-server --bind {HOST} --port {port} --protected-mode no --save ''");
    let broker = Process::start(desk.shell(&redis));
    broker.wait_for("Ready to accept");
    let redis = |command: &str| desk.passes(&format!("redis-cli -h {HOST} -p {port} {command}"));
    let order = |group: &str, count: u32, invoice: &str| {
        eventually(group, || redis("XINFO GROUPS orders").lines().any(|line| line == group).then_some(()));
        redis(&format!("XADD orders '*' data '{{\"count\": {count}}}'"));
        eventually(invoice, || redis("XRANGE invoices - +").contains(invoice).then_some(()));
    };

    desk.write("shop/Kptfile", KPTFILE);
    desk.write("shop/currency.star", STEP);
    desk.write(
        "shop/pricer.yaml",
        format!(
            "apiVersion: core.openfunction.io/v1beta1\nkind: Function\n\
             metadata: {{name: pricer, annotations: {{funi.dev/catalogs: '{catalog}'}}}}\n\
             spec:\n  functionRef: {{name: acme/pricer, version: '1'}}\n  \
             params: [{{name: broker, value: '{HOST}:{port}'}}, {{name: cents, value: 250}}]\n"
        ),
    );
    desk.fails("funi resolve shop", "which you have not trusted");
    desk.passes(&format!("funi catalog trust {catalog} --key acme.pub"));

    let laptop = Process::start(desk.shell("exec funi up shop --listen 127.0.0.1:0"));
    order("pricer-openfaas-fn-local", 3, "750 cents in EUR");
    drop(laptop);

    desk.passes("funi resolve shop -p pricer.cents=300 | kubectl apply -n openfaas-fn -f -");
    wait("ofnfunction/pricer", "Ready");
    order("pricer-openfaas-fn", 4, "1200 cents in EUR");
    kubectl("delete ofnfunction/pricer");
}
