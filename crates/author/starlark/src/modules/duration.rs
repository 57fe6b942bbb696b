//! The durations of `time.star`.

use std::cmp::Ordering;
use std::fmt;
use std::hash::Hash;

use allocative::Allocative;
use anyhow::{Context, Result, anyhow};
use starlark::collections::StarlarkHasher;
use starlark::starlark_simple_value;
use starlark::values::float::StarlarkFloat;
use starlark::values::{
    Heap, NoSerialize, ProvidesStaticType, StarlarkPagablePanic, StarlarkValue, UnpackValue, Value,
    ValueError, ValueLike, starlark_value,
};

const SECOND: i64 = 1_000_000_000;

/// Each unit's name, suffix and length in nanoseconds.
pub(super) const UNITS: [(&str, &str, i64); 6] = [
    ("hour", "h", 3600 * SECOND),
    ("minute", "m", 60 * SECOND),
    ("second", "s", SECOND),
    ("millisecond", "ms", 1_000_000),
    ("microsecond", "µs", 1000),
    ("nanosecond", "ns", 1),
];

/// A duration in nanoseconds.
#[derive(Clone, Copy, Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
pub(super) struct Duration(pub(super) i64);
starlark_simple_value!(Duration);

impl Duration {
    /// Parses Go's duration syntax, such as `1h30m` or `-1.5s`.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let total = if unsigned == "0" { Some(0) } else { sum_of_parts(&unsigned.replace("us", "µs")) };
        let total = total.with_context(|| format!("invalid duration \"{text}\""))?;
        Ok(Self(if text.starts_with('-') { -total } else { total }))
    }

    #[expect(clippy::cast_precision_loss, reason = "scripts ask for a float")]
    fn per(self, nanoseconds: i64) -> f64 {
        self.0 as f64 / nanoseconds as f64
    }
}

fn sum_of_parts(text: &str) -> Option<i64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut total, mut rest) = (0i64, text);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (suffix, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (.., unit) = UNITS.iter().find(|unit| unit.1 == suffix)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scale = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
        let scaled = [whole, fraction].concat().parse::<i128>().ok()?.checked_mul((*unit).into())?;
        total = total.checked_add((scaled / scale).try_into().ok()?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

fn checked(nanoseconds: Option<i64>, heap: Heap<'_>) -> starlark::Result<Value<'_>> {
    Ok(heap.alloc(Duration(nanoseconds.context("the duration is out of range, or was divided by zero")?)))
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.unsigned_abs();
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        let mut rest = total;
        for (_, suffix, unit) in UNITS.map(|(name, suffix, unit)| (name, suffix, unit.unsigned_abs())) {
            if total >= unit && unit > SECOND.unsigned_abs() {
                write!(f, "{}{suffix}", rest / unit)?;
                rest %= unit;
            } else if total >= unit {
                let number = format!("{}.{:02$}", rest / unit, rest % unit, unit.ilog10() as usize);
                return write!(f, "{}{suffix}", number.trim_end_matches('0').trim_end_matches('.'));
            }
        }
        f.write_str("0s")
    }
}

#[starlark_value(type = "time.duration")]
impl<'v> StarlarkValue<'v> for Duration {
    fn get_attr(&self, attribute: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let (.., unit) = UNITS.into_iter().find(|unit| attribute.strip_suffix('s') == Some(unit.0))?;
        Some(if unit >= SECOND { heap.alloc(self.per(unit)) } else { heap.alloc(self.0 / unit) })
    }

    fn dir_attr(&self) -> Vec<String> {
        UNITS.iter().map(|unit| format!("{}s", unit.0)).collect()
    }

    fn to_bool(&self) -> bool {
        self.0 != 0
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.0.hash(hasher);
        Ok(())
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(other.downcast_ref::<Self>().is_some_and(|other| other.0 == self.0))
    }

    fn compare(&self, other: Value<'v>) -> starlark::Result<Ordering> {
        Ok(self.0.cmp(&other.downcast_ref_err::<Self>()?.0))
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(checked(self.0.checked_add(other.downcast_ref::<Self>()?.0), heap))
    }

    fn sub(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        checked(self.0.checked_sub(other.downcast_ref_err::<Self>()?.0), heap)
    }

    fn mul(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(checked(self.0.checked_mul(i64::unpack_value(other).ok()??), heap))
    }

    fn rmul(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        self.mul(other, heap)
    }

    fn div(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        if let Some(Self(divisor)) = other.downcast_ref() {
            return if *divisor == 0 {
                Err(anyhow!("division by zero").into())
            } else {
                Ok(heap.alloc(self.per(*divisor)))
            };
        }
        if let Some(StarlarkFloat(divisor)) = other.downcast_ref() {
            return checked(format!("{:.0}", (self.per(1) / divisor).trunc()).parse().ok(), heap);
        }
        match i64::unpack_value(other)? {
            Some(divisor) => checked(self.0.checked_div(divisor), heap),
            None => ValueError::unsupported_with(self, "/", other),
        }
    }

    fn floor_div(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(heap.alloc(self.0.checked_div(other.downcast_ref_err::<Self>()?.0).context("division by zero")?))
    }
}
