//! Parses durations in Go's syntax, and quantities in Kubernetes's.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration such as `30s` or `1h30m`, found {0:?}")]
pub struct InvalidDuration(String);

/// Parses Go's syntax (`1h30m`, `1.5s`), or whole seconds as the watchdogs do. It rejects a
/// negative duration, and one beyond Go's limit of 292 years, so that adding the result to a clock
/// cannot overflow.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let total = unsigned.parse::<u64>().map(|seconds| u128::from(seconds) * SECOND).ok();
    let total = total.or_else(|| nanoseconds(unsigned)).and_then(|total| i64::try_from(total).ok());
    total.map(|total| Duration::from_nanos(total.unsigned_abs())).ok_or_else(|| InvalidDuration(text.into()))
}

const SECOND: u128 = 1_000_000_000;

fn nanoseconds(mut text: &str) -> Option<u128> {
    let mut total = 0_u128;
    loop {
        let (number, rest) = split_number(text)?;
        let (unit, rest) = rest.split_at(rest.find(is_numeral).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
        let fraction =
            fraction.bytes().rev().fold(0, |sum, digit| (sum + u128::from(digit - b'0') * unit) / 10);
        total += u128::from(whole) * unit + fraction;
        text = rest;
        if text.is_empty() {
            return Some(total);
        }
    }
}

fn is_numeral(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

/// Splits off the leading number, which may have one decimal point.
fn split_number(text: &str) -> Option<(&str, &str)> {
    let (number, rest) = text.split_at(text.find(|character| !is_numeral(character)).unwrap_or(text.len()));
    let points = number.matches('.').count();
    (points <= 1 && number.len() > points).then_some((number, rest))
}

/// Returns the number that a quantity stands for, or `None` if the quantity is invalid.
pub(crate) fn parse_amount(text: &str) -> Option<f64> {
    amount(text.strip_prefix('+').unwrap_or(text)).filter(|value| value.is_finite())
}

fn amount(text: &str) -> Option<f64> {
    const BINARY: [(&str, i32); 6] = [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("Pi", 50), ("Ei", 60)];
    const DECIMAL: [(&str, i32); 10] = [
        ("n", -9),
        ("u", -6),
        ("m", -3),
        ("", 0),
        ("k", 3),
        ("M", 6),
        ("G", 9),
        ("T", 12),
        ("P", 15),
        ("E", 18),
    ];

    let (number, suffix) = split_number(text)?;
    let power =
        |table: &[(&str, i32)]| table.iter().find(|(name, _)| *name == suffix).map(|(_, power)| *power);
    if let Some(power) = power(&BINARY) {
        return Some(number.parse::<f64>().ok()? * 2_f64.powi(power));
    }
    let power = power(&DECIMAL).or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok())?;
    format!("{number}e{power}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Quantity;

    #[test]
    fn durations_read_as_in_go() {
        for (text, millis) in [
            ("0", 0),
            ("90", 90_000),
            ("1h30m", 5_400_000),
            ("1.5s", 1500),
            (".5m", 30_000),
            ("5m0s", 300_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse_duration("1µs2ns"), Ok(Duration::from_nanos(1002)));
        for text in ["", "s", "1.5", "-1s", "1d", "1 s", "1s2", "1..2s", ".s", "2562048h", "99999999999999"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn quantities_read_as_in_kubernetes() {
        for (text, value) in [
            ("128Mi", 134_217_728.0),
            ("100m", 0.1),
            ("1.5G", 1.5e9),
            ("2", 2.0),
            ("12e3", 12e3),
            ("1E", 1e18),
        ] {
            assert_eq!(text.parse(), Ok(Quantity { text: text.into(), value }));
        }
        for text in ["", "Mi", "128MB", "1K", "-1", "1e", "1e999", "1 Gi", "NaN"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
