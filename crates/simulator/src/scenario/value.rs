//! The scalar values of a scenario: times, sizes and counts.

use std::borrow::Cow;
use std::str::FromStr;

use evictcast_formats::base::duration::parse_duration;
use evictcast_formats::base::yaml;
use evictcast_signals::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

/// The longest time, which is also the longest run: 90 days.
pub(crate) const MAX_SECONDS: i64 = 90 * 86_400;
/// The largest amount, 256Ti. The use of every pod together then still fits 63 bits.
pub(crate) const MAX_AMOUNT: i64 = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seconds(pub i64);

/// Bytes or a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size(pub i64);

/// A time, or `never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay(pub Option<i64>);

#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("{0:?} is not a time; write whole seconds with units, such as 90s, 1h30m or 7d")]
    NotATime(String),
    #[error("{0} is past the limit of 90d")]
    TooLong(String),
    #[error(transparent)]
    NotAQuantity(#[from] evictcast_signals::ParseError),
    #[error("{0}m is in thousandths; did you mean {0}Mi?")]
    Thousandths(String),
    #[error("{0} is negative; write 0 or more")]
    Negative(String),
    #[error("{0} is past the limit of 256Ti")]
    TooLarge(String),
    #[error("two points are at {0}s; for a step, put them a second apart")]
    TwoPoints(i64),
    #[error("`every` is zero; write 1s or more")]
    ZeroPeriod,
}

impl FromStr for Seconds {
    type Err = ValueError;

    /// A Go duration, which may start with a number of days.
    fn from_str(text: &str) -> Result<Self, ValueError> {
        let time = parse_duration(text)
            .ok()
            .filter(|time| time.subsec_nanos() == 0);
        let time = time.ok_or_else(|| ValueError::NotATime(text.to_owned()))?;
        let seconds = time.as_secs().cast_signed();
        if seconds > MAX_SECONDS {
            return Err(ValueError::TooLong(text.to_owned()));
        }
        Ok(Self(seconds))
    }
}

impl FromStr for Size {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let value = text.parse::<Quantity>()?.value();
        if let Some(number) = text.strip_suffix('m') {
            return Err(ValueError::Thousandths(number.to_owned()));
        }
        match value {
            ..0 => Err(ValueError::Negative(text.to_owned())),
            0..=MAX_AMOUNT => Ok(Self(value)),
            _ => Err(ValueError::TooLarge(text.to_owned())),
        }
    }
}

impl FromStr for Delay {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        if text == "never" {
            return Ok(Self(None));
        }
        let Seconds(seconds) = text.parse()?;
        Ok(Self(Some(seconds)))
    }
}

/// A number or a switch, with or without quotes around it.
pub(crate) fn unquoted<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let Some(text) = Option::<String>::deserialize(deserializer)? else {
        return Ok(None);
    };
    let mut values =
        yaml::documents::<T>(text.as_bytes()).map_err(|fault| D::Error::custom(fault.message))?;
    match values.pop() {
        Some(value) => Ok(Some(value)),
        None => Err(D::Error::custom("a value is missing here")),
    }
}

pub(crate) const TIME_PATTERN: &str = r"^(0|([0-9.]+(d|h|m|s|ms))+)$";

macro_rules! scalars {
    ($($name:ident: $schema:tt,)+) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

scalars! {
    Seconds: {"type": ["string", "integer"], "pattern": TIME_PATTERN, "minimum": 0, "maximum": 0},
    Size: {
        "type": ["string", "number"],
        "pattern": "^[0-9.]+([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$",
        "minimum": 0,
    },
    Delay: {"anyOf": [{"const": "never"}, {"$ref": "#/$defs/Seconds"}]},
}
