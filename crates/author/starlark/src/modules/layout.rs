//! Go's time layouts, which describe a format by showing how `Mon Jan 2 15:04:05 MST 2006` is
//! written in it.

use anyhow::{Result, anyhow};
use jiff::ZonedDateTime;
use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

pub(super) const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// The parts of a layout, longer ones first, with their `strftime` directives.
const PARTS: [(&str, &str); 32] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("_2006", "_%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("_2", "%e"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("Z07:00:00", "%::z"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    ("Z07", "%:::z"),
    ("-07:00:00", "%::z"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    ("-07", "%:::z"),
    ("%", "%%"),
];

/// Converts a layout to `strftime` syntax. If `zulu` is set, offsets such as `Z07:00` become a
/// literal `Z`.
fn translate(layout: &str, zulu: bool, parsing: bool) -> String {
    let mut out = String::new();
    let mut rest = layout;
    while let Some(first) = rest.chars().next() {
        let digits = rest
            .strip_prefix('.')
            .map_or("", |tail| &tail[..tail.find(|c: char| !c.is_ascii_digit()).unwrap_or(tail.len())]);
        let length =
            if !digits.is_empty() && ['0', '9'].iter().any(|digit| digits.chars().all(|c| c == *digit)) {
                match (parsing, digits.starts_with('0')) {
                    (true, _) => {}
                    (false, true) => out.extend(["%.", &digits.len().to_string(), "f"]),
                    (false, false) => out.push_str("%.f"),
                }
                1 + digits.len()
            } else if let Some((part, directive)) = PARTS.iter().find(|(part, _)| rest.starts_with(part)) {
                out.push_str(match *directive {
                    _ if zulu && part.starts_with('Z') => "Z",
                    // Go reads a fraction after the seconds, whether the layout has one or not.
                    "%S" if parsing => "%S%.f",
                    "%Z" if parsing => {
                        if zulu {
                            "UTC"
                        } else {
                            "GMT"
                        }
                    }
                    directive => directive,
                });
                part.len()
            } else {
                out.push(first);
                first.len_utf8()
            };
        rest = &rest[length..];
    }
    out
}

pub(super) fn format(time: &ZonedDateTime, layout: &str) -> Result<String> {
    Ok(strtime::format(translate(layout, time.offset().is_zero(), false), time)?)
}

/// Parses `text` as a time in `zone`, unless the text gives its own zone.
pub(super) fn parse(text: &str, layout: &str, zone: TimeZone) -> Result<ZonedDateTime> {
    let attempt = |zulu| strtime::parse(translate(layout, zulu, true), text).map(|fields| (fields, zulu));
    let (fields, zulu) = attempt(false).or_else(|error| {
        attempt(true).map_err(|_| anyhow!("cannot read \"{text}\" as \"{layout}\": {error}"))
    })?;
    let date = Date::new(fields.year().unwrap_or(0), fields.month().unwrap_or(1), fields.day().unwrap_or(1))?;
    let time = if fields.hour().is_some() { fields.to_time()? } else { jiff::civil::Time::midnight() };
    let zone = match fields.offset() {
        Some(offset) => TimeZone::fixed(offset),
        None if zulu || layout.contains("MST") => TimeZone::UTC,
        None => zone,
    };
    Ok(date.to_datetime(time).to_zoned_datetime(zone)?)
}
