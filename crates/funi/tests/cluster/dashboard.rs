//! The dashboard, with two gateways behind it.

use crate::harness::{GATEWAY, password, shared, try_sh};
use crate::support::browser::{DASHBOARD_FUNCTIONS, use_dashboard};

#[test]
#[ignore = "needs a cluster, Chromium and Playwright"]
fn the_dashboard_works_as_it_does_on_one_machine() {
    let _turn = shared();
    try_sh("kubectl -n openfaas-fn apply -f -", DASHBOARD_FUNCTIONS).unwrap();
    use_dashboard("gateway.openfaas:8079", GATEWAY, &password());
    try_sh("kubectl -n openfaas-fn delete -f -", DASHBOARD_FUNCTIONS).unwrap();
}
