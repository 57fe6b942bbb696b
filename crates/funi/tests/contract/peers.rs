//! The contracts of `Peers`.

use std::time::Duration;

use funi_backend::{Activity, Load};

use crate::fixture::Fixture;

pub(crate) async fn one_gateway_leads_and_load_is_summed_over_all(fixture: &Fixture) {
    let id = fixture.id("f");
    let activity = |gateways: u32| {
        let count = f64::from(gateways);
        let (slowest, idle) = (Duration::from_secs(2), Duration::ZERO);
        Activity {
            rate: 4.0 * count,
            errors: count,
            time: 0.5 * count,
            slowest,
            concurrency: 3.0 * count,
            idle,
        }
    };
    let own = || Load::from([(id.clone(), activity(1))]);
    for gateway in &fixture.gateways {
        gateway.peers.exchange(own()).await;
    }
    let sum = activity(fixture.gateways.len().try_into().unwrap());
    fixture.until_all(sum, async |gateway| gateway.peers.exchange(own()).await[&id]).await;
    assert_eq!(fixture.gateways.iter().filter(|gateway| *gateway.peers.leading().borrow()).count(), 1);
}
