//! The `time.star` module. The local time zone is UTC, as it is in kpt's container.

use std::cmp::Ordering;
use std::fmt;
use std::hash::Hash;

use allocative::Allocative;
use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};
use starlark::collections::StarlarkHasher;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::values::{
    Heap, NoSerialize, ProvidesStaticType, StarlarkPagablePanic, StarlarkValue, Value, ValueLike,
    starlark_value,
};
use starlark::{methods_static, starlark_module, starlark_simple_value};

use super::duration::{Duration, UNITS};
use super::layout;

pub(super) fn members(builder: &mut GlobalsBuilder) {
    for (name, _, nanoseconds) in UNITS {
        builder.set(name, Duration(nanoseconds));
    }
    functions(builder);
}

fn zone(name: &str) -> Result<TimeZone> {
    Ok(if matches!(name, "" | "UTC" | "Local") { TimeZone::UTC } else { TimeZone::get(name)? })
}

#[starlark_module]
fn functions(builder: &mut GlobalsBuilder) {
    fn now() -> anyhow::Result<Time> {
        Ok(Time(Timestamp::now().to_zoned_datetime(TimeZone::UTC)))
    }

    fn from_timestamp(sec: i64, #[starlark(default = 0)] nsec: i64) -> anyhow::Result<Time> {
        let instant = Timestamp::from_second(sec)?.checked_add(SignedDuration::from_nanos(nsec))?;
        Ok(Time(instant.to_zoned_datetime(TimeZone::UTC)))
    }

    fn is_valid_timezone(name: &str) -> anyhow::Result<bool> {
        Ok(zone(name).is_ok())
    }

    fn parse_duration<'v>(text: Value<'v>) -> anyhow::Result<Duration> {
        match text.downcast_ref::<Duration>() {
            Some(duration) => Ok(*duration),
            None => Duration::parse(text.unpack_str().context("parse_duration needs a string")?),
        }
    }

    fn parse_time(x: &str, format: Option<&str>, location: Option<&str>) -> anyhow::Result<Time> {
        Ok(Time(layout::parse(x, format.unwrap_or(layout::RFC_3339), zone(location.unwrap_or(""))?)?))
    }

    fn time(
        #[starlark(require = named, default = 0)] year: i32,
        #[starlark(require = named, default = 0)] month: i32,
        #[starlark(require = named, default = 0)] day: i32,
        #[starlark(require = named, default = 0)] hour: i32,
        #[starlark(require = named, default = 0)] minute: i32,
        #[starlark(require = named, default = 0)] second: i32,
        #[starlark(require = named, default = 0)] nanosecond: i64,
        #[starlark(require = named, default = "")] location: &str,
    ) -> anyhow::Result<Time> {
        // As in Go, a field beyond its range carries over into the next.
        let [year, month, day, hour, minute, second] =
            [year, month, day, hour, minute, second].map(i64::from);
        let seconds = (((day - 1) * 24 + hour) * 60 + minute) * 60 + second;
        let civil = DateTime::ZERO
            .checked_add(Span::new().try_months(year * 12 + month - 1)?)?
            .checked_add(SignedDuration::from_secs(seconds) + SignedDuration::from_nanos(nanosecond))?;
        Ok(Time(civil.to_zoned_datetime(zone(location)?)?))
    }
}

#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
struct Time(ZonedDateTime);
starlark_simple_value!(Time);

impl Time {
    fn shifted<'v>(&self, by: SignedDuration, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(heap.alloc(Self(self.0.checked_add(by).map_err(starlark::Error::new_other)?)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%Y-%m-%d %H:%M:%S%.f %z %Z").fmt(f)
    }
}

#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    fn in_location(this: &Time, name: &str) -> anyhow::Result<Time> {
        Ok(Time(this.0.with_time_zone(zone(name)?)))
    }

    fn format(this: &Time, layout: &str) -> anyhow::Result<String> {
        layout::format(&this.0, layout)
    }
}

methods_static!(METHODS = methods);

#[starlark_value(type = "time.time")]
impl<'v> StarlarkValue<'v> for Time {
    fn get_methods() -> Option<&'static Methods> {
        Some(METHODS.methods())
    }

    fn get_attr(&self, attribute: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let time = &self.0;
        Some(heap.alloc::<i64>(match attribute {
            "year" => time.year().into(),
            "month" => time.month().into(),
            "day" => time.day().into(),
            "hour" => time.hour().into(),
            "minute" => time.minute().into(),
            "second" => time.second().into(),
            "nanosecond" => time.subsec_nanosecond().into(),
            "unix" => time.timestamp().as_second(),
            "unix_nano" => time.timestamp().as_nanosecond().try_into().ok()?,
            _ => return None,
        }))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.0.timestamp().hash(hasher);
        Ok(())
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(other.downcast_ref::<Self>().is_some_and(|other| other.0 == self.0))
    }

    fn compare(&self, other: Value<'v>) -> starlark::Result<Ordering> {
        Ok(self.0.cmp(&other.downcast_ref_err::<Self>()?.0))
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(self.shifted(SignedDuration::from_nanos(other.downcast_ref::<Duration>()?.0), heap))
    }

    fn radd(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        self.add(other, heap)
    }

    fn sub(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        if let Some(Self(earlier)) = other.downcast_ref() {
            let nanoseconds = self.0.duration_since(earlier).as_nanos().try_into();
            return Ok(heap.alloc(Duration(nanoseconds.context("the duration is out of range")?)));
        }
        self.shifted(-SignedDuration::from_nanos(other.downcast_ref_err::<Duration>()?.0), heap)
    }
}
