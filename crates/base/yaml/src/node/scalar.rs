//! Resolves the types of unquoted scalars as Go's YAML library does for kpt and kustomize.

use crate::Value;

/// Returns the value of an unquoted scalar, or `None` if it is a string.
pub(crate) fn resolve(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" => Some(Value::Bool(false)),
        _ if matches!(text.as_bytes()[0], b'0'..=b'9' | b'+' | b'-' | b'.') => number(text),
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    if text.contains('_') {
        return number(&text.replace('_', ""));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    let (radix, digits) = match unsigned.as_bytes() {
        b".inf" | b".Inf" | b".INF" => return Some(Value::Float(f64::INFINITY * f64::from(sign))),
        b".nan" | b".NaN" | b".NAN" if unsigned == text => return Some(Value::Float(f64::NAN)),
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9' | b'.', ..] => (10, unsigned),
        _ => return None,
    };
    if let Ok(magnitude) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
    {
        let number = i128::from(magnitude) * i128::from(sign);
        #[expect(clippy::cast_precision_loss, reason = "the node keeps the digits")]
        return Some(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int));
    }
    text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
}

/// Whether `text` is the default spelling of `value`.
pub(crate) fn is_usual(text: &str, value: &Value) -> bool {
    match value {
        Value::Int(_) => {
            text == "0" || !text.trim_start_matches('-').starts_with(['0', '+']) && !text.contains('_')
        }
        _ => matches!(text, "null" | "true" | "false"),
    }
}

/// Formats a float so that YAML 1.1 and 1.2 both read it back as the same float.
pub(crate) fn float_text(number: f64) -> String {
    if number.is_nan() {
        return ".nan".into();
    }
    if number.is_infinite() {
        return if number < 0.0 { "-.inf" } else { ".inf" }.into();
    }
    let text = format!("{number:?}");
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with('-') { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

/// Returns the boolean that YAML 1.1, and so Kubernetes, reads for a word that this library treats
/// as a string.
pub fn old_boolean(word: &str) -> Option<bool> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// Whether YAML 1.1, and so Kubernetes, gives unquoted `text` a type although this library treats
/// it as a string. Examples are `yes`, `on`, dates and base-60 numbers.
pub(crate) fn is_typed_in_yaml_1_1(text: &str) -> bool {
    const WORDS: [&str; 8] = ["y", "n", "yes", "no", "on", "off", "=", "<<"];
    text.len() <= 3 && WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
        || text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
            && (is_date(text) || is_base_60(text))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_date(text: &str) -> bool {
    let day = text.split(['T', 't', ' ']).next().unwrap_or(text);
    day.find('-') == Some(4)
        && day.len() <= 10
        && day.split('-').count() == 3
        && day.split('-').all(is_digits)
}

fn is_base_60(text: &str) -> bool {
    let whole = text.trim_start_matches(['+', '-']).split('.').next().unwrap_or(text);
    whole.split_once(':').is_some_and(|(first, rest)| {
        is_digits(first)
            && rest
                .split(':')
                .all(|part| is_digits(part) && (part.len() == 1 || part.len() == 2 && part < "60"))
    })
}
