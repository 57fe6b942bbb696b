//! Checks schedules in Dapr's cron syntax.

use crate::report::{Fault, Faults};
use crate::tree::Value;
use crate::tree::shape::listing;
use crate::units::parse_duration;

const SHORTCUTS: [&str; 7] =
    ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// Each field's name, its lowest and highest number, and the names of its numbers from the lowest on.
const FIELDS: [(&str, usize, usize, &str); 6] = [
    ("second", 0, 59, ""),
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
];

/// `schedule` is the text of `site`, or a part of it.
pub(crate) fn check(site: &Value, schedule: &str, faults: &mut Faults) {
    if let Some(reason) = find_fault(schedule).filter(|_| !site.is_invalid()) {
        faults.add(Fault::error(site, format!("invalid schedule {schedule:?}: {reason}")));
    }
}

fn find_fault(schedule: &str) -> Option<String> {
    let has_zone = schedule.starts_with("CRON_TZ=") || schedule.starts_with("TZ=");
    let words: Vec<_> = schedule.split_whitespace().skip(usize::from(has_zone)).collect();
    match words[..] {
        ["@every", period] if parse_duration(period).is_ok_and(|period| !period.is_zero()) => None,
        ["@every", ..] => Some("`@every` takes a duration such as `30s`".into()),
        [word] if SHORTCUTS.contains(&word) => None,
        [word] if word.starts_with('@') => {
            Some(format!("the shortcuts are `@every`, {}", listing(SHORTCUTS, "and")))
        }
        _ if !matches!(words.len(), 5 | 6) => {
            Some("it needs five fields, or six with the seconds first".into())
        }
        _ => words.iter().rev().zip(FIELDS.iter().rev()).find_map(|(word, &(name, least, most, names))| {
            let number = |text: &str| {
                let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
                named
                    .map(|index| least + index)
                    .or(text.parse().ok())
                    .filter(|number| (least..=most).contains(number))
            };
            let is_valid = |part: &str| {
                let (range, step) = part.split_once('/').unwrap_or((part, "1"));
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let is_range = number(first).zip(number(last)).is_some_and(|(first, last)| first <= last);
                (is_range || matches!(range, "*" | "?")) && step.parse::<u32>().is_ok_and(|step| step > 0)
            };
            (!word.split(',').all(is_valid))
                .then(|| format!("`{word}` is no {name}, which goes from {least} to {most}"))
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::find_fault;

    #[test]
    fn schedules_follow_dapr() {
        for good in
            ["@every 1h30m", "@daily", "*/5 * * * *", "0 30 9-17/2 ? JAN,jul mon-fri", "TZ=UTC 0 0 1 1 0"]
        {
            assert_eq!(find_fault(good), None, "{good}");
        }
        for bad in [
            "",
            "@every",
            "@every 0s",
            "@often",
            "* * * *",
            "60 * * * *",
            "* * * * 7",
            "*/0 * * * *",
            "5-1 * * * *",
        ] {
            assert!(find_fault(bad).is_some(), "{bad}");
        }
    }
}
