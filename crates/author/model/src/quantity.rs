//! Parses Kubernetes quantities, such as `100m` or `128Mi`.

use std::str::FromStr;

use crate::units::parse_amount;
use crate::workload::Quantity;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a quantity such as `100m` or `128Mi`, found {0:?}")]
pub struct InvalidQuantity(String);

/// Parsing rejects a negative quantity, which makes no sense as a limit.
impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        parse_amount(text)
            .map(|value| Self { text: text.into(), value })
            .ok_or_else(|| InvalidQuantity(text.into()))
    }
}
