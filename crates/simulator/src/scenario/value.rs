//! The scalar values of a scenario: times, sizes and counts.

use std::borrow::Cow;
use std::str::FromStr;

use evictcast_signals::Quantity;
use schemars::JsonSchema;
use schemars::Schema;
use schemars::SchemaGenerator;
use schemars::json_schema;
use serde::Deserialize;
use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde::de::Error;

use evictcast_formats::base::text::parse_duration;
use evictcast_formats::base::yaml;

/// The longest time, which is also the longest run: 90 days.
pub const MAX_SECONDS: i64 = 90 * 86_400;
/// The largest amount, 256Ti. The use of every pod together then still fits 63 bits.
pub const MAX_AMOUNT: i64 = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seconds(pub i64);

/// Bytes or a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size(pub i64);

/// A time, or `never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay(pub Option<i64>);

impl FromStr for Seconds {
    type Err = String;

    /// A Go duration, which may start with a number of days.
    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || {
            format!(
                "{text:?} is not a time; write whole seconds with units, such as 90s, 1h30m or 7d"
            )
        };
        let time = parse_duration(text).ok().flatten().filter(|time| time.subsec_nanos() == 0);
        match time.ok_or_else(bad)?.as_secs().cast_signed() {
            seconds @ ..=MAX_SECONDS => Ok(Self(seconds)),
            _ => Err(format!("{text} is past the limit of 90d")),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = text.parse::<Quantity>().map_err(|error| error.to_string())?.value();
        match (value, text.strip_suffix('m')) {
            (_, Some(number)) => Err(format!("{text} is in thousandths; did you mean {number}Mi?")),
            (..0, _) => Err(format!("{text} is negative; write 0 or more")),
            (value @ ..=MAX_AMOUNT, _) => Ok(Self(value)),
            _ => Err(format!("{text} is past the limit of 256Ti")),
        }
    }
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "never" {
            Ok(Self(None))
        } else {
            text.parse().map(|Seconds(seconds)| Self(Some(seconds)))
        }
    }
}

/// A number or a switch, with or without quotes around it.
pub fn unquoted<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let read = |text: String| {
        yaml::documents::<T>(text.as_bytes())
            .map_err(|fault| fault.message)?
            .pop()
            .ok_or("a value is missing here".to_owned())
    };
    Option::deserialize(deserializer)?.map(read).transpose().map_err(D::Error::custom)
}

pub const TIME_PATTERN: &str = r"^(0|([0-9.]+(d|h|m|s|ms))+)$";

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
    Size: {"type": ["string", "number"], "pattern": "^[0-9.]+([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$", "minimum": 0},
    Delay: {"anyOf": [{"const": "never"}, {"$ref": "#/$defs/Seconds"}]},
}
