//! Integers, sizes and durations as people type them.

use std::fmt;
use std::time::Duration;

/// A size in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    /// The size as a length in memory.
    pub fn get(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

/// The shortest exact spelling, which [`Kind::Size`](crate::Kind::Size) reads back.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) = largest_unit(self.0.into(), &SIZE_UNITS).unwrap_or(("", 1));
        f.pad(&format!("{}{unit}", u128::from(self.0) / scale))
    }
}

const SIZE_UNITS: [(&str, u128); 4] = [("t", 1 << 40), ("g", 1 << 30), ("m", 1 << 20), ("k", 1 << 10)];
const SECOND: u128 = 1_000_000_000;
const TIME_UNITS: [(&str, u128); 6] =
    [("h", 3600 * SECOND), ("min", 60 * SECOND), ("s", SECOND), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];

fn largest_unit(value: u128, units: &[(&'static str, u128)]) -> Option<(&'static str, u128)> {
    units.iter().copied().find(|&(_, scale)| value > 0 && value.is_multiple_of(scale))
}

pub(crate) fn show_duration(duration: Duration) -> String {
    let (unit, scale) = largest_unit(duration.as_nanos(), &TIME_UNITS).unwrap_or(("s", 1));
    format!("{}{unit}", duration.as_nanos() / scale)
}

/// Splits off a decimal number and multiplies it by the scale of the unit that follows.
/// The result must be whole: `1.5k` is, and `4.096` is more likely a thousands separator than a fraction.
fn scaled(text: &str, scale_of: impl Fn(&str) -> Option<u128>) -> Option<u128> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = scale_of(unit.trim())?;
    if scale == 1 && fraction.len() == 3 {
        return None;
    }
    let product = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(scale)?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    product.is_multiple_of(divisor).then_some(product / divisor)
}

/// Reads C's three bases, as Open MPI does, and binary suffixes.
pub(crate) fn integer(text: &str, remarks: &mut Vec<String>) -> Option<i128> {
    let text = text.to_ascii_lowercase();
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(&text)),
    };
    let size_scale = |unit: &str| {
        let letter =
            unit.strip_suffix("ib").filter(|l| !l.is_empty()).or(unit.strip_suffix('b')).unwrap_or(unit);
        SIZE_UNITS.iter().chain(&[("", 1)]).find(|(name, _)| *name == letter).map(|&(_, scale)| scale)
    };
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let magnitude = if let Some(hex) = text.strip_prefix("0x").filter(|hex| !hex.starts_with('+')) {
        u128::from_str_radix(hex, 16).ok()?
    } else if digits.len() > 1 && digits.starts_with('0') && !unit.starts_with('.') {
        let value = u128::from_str_radix(digits, 8).ok()?.checked_mul(size_scale(unit.trim())?)?;
        remarks.push(format!("a leading 0 means octal, so this is {value}"));
        value
    } else {
        scaled(text, size_scale)?
    };
    Some(sign * i128::try_from(magnitude).ok()?)
}

/// `bare` is the unit of a number that has none.
pub(crate) fn duration(text: &str, bare: Duration) -> Option<Duration> {
    let nanoseconds = scaled(&text.to_lowercase(), |unit| {
        let unit = match unit {
            "" => return Some(bare.as_nanos()),
            "µs" | "μs" => "us",
            "sec" => "s",
            "m" => "min",
            other => other,
        };
        TIME_UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, scale)| scale)
    })?;
    Some(Duration::from_nanos(nanoseconds.try_into().ok()?))
}
