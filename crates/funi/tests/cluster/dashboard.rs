//! The dashboard, with two gateways behind it.

use std::process::Command;

use crate::harness::{GATEWAY, password, shared, try_sh};
use crate::support::browser::{DASHBOARD_FUNCTIONS, use_dashboard};

/// Chromium drops its requests whenever a network interface appears, as one does with each pod. So it gets a
/// network of its own, with one link to the test's. `$0` is a process there.
const APART: &str = r#"
ip link add browser type veth peer name browser netns "$0"
nsenter -t "$0" -n sh -c 'ip address add 10.250.0.1/30 dev browser && ip link set browser up'
ip link set browser addrgenmode none
ip address add 10.250.0.2/30 dev browser
ip link set browser up
ip link set lo up
ip route add default via 10.250.0.1
exec node "$@"
"#;

#[test]
#[ignore = "needs a cluster, Chromium and Playwright"]
fn the_dashboard_works_as_it_does_on_one_machine() {
    let _turn = shared();
    try_sh("kubectl -n openfaas-fn apply -f -", DASHBOARD_FUNCTIONS).unwrap();
    let mut node = Command::new("unshare");
    node.args(["--net", "sh", "-ec", APART, &std::process::id().to_string()]);
    use_dashboard(node, "gateway.openfaas:8079", GATEWAY, &password());
    try_sh("kubectl -n openfaas-fn delete -f -", DASHBOARD_FUNCTIONS).unwrap();
}
