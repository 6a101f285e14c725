//! An amount over time: the sum of a line through points, steady growth, a saw-tooth and noise.

use std::borrow::Cow;
use std::fmt;

use evictcast_signals::closest;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::value::{MAX_AMOUNT, Seconds, Size, TIME_PATTERN};
use crate::scenario::value::ValueError;

/// Noise takes a new value this often, in seconds.
const NOISE_PERIOD: u64 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curve {
    /// Times and amounts, in time order.
    points: Vec<(i64, i64)>,
    grows: Option<Growth>,
    sawtooth: Option<Growth>,
    noise: i64,
    /// The first point's amount. Most curves have no other, and this keeps them cheap.
    level: i64,
}

/// A rise by so much in so long.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Growth {
    by: Size,
    every: Seconds,
}

/// `amount × part / whole`. A float is exact enough, and the same on every machine.
#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn scale(amount: i64, part: i64, whole: i64) -> i64 {
    ((amount as f64 * part as f64 / whole as f64) as i64).min(MAX_AMOUNT)
}

impl Curve {
    pub(crate) fn constant(amount: i64) -> Self {
        let level = amount.min(MAX_AMOUNT);
        Self {
            points: vec![(0, level)],
            level,
            ..Self::default()
        }
    }

    /// The amount at `second` seconds. `stream` picks the noise.
    #[inline]
    pub fn at(&self, second: i64, stream: u64) -> i64 {
        let mut amount = if self.has_trend() {
            self.trend(second)
        } else {
            self.level
        };
        if let Some(Growth { by, every }) = self.sawtooth {
            let phase = second.cast_unsigned() % every.0.cast_unsigned();
            amount += scale(by.0, phase.cast_signed(), every.0);
        }
        if self.noise != 0 {
            amount += self.noise_in(second.cast_unsigned() / NOISE_PERIOD, stream);
        }
        amount.clamp(0, MAX_AMOUNT)
    }

    fn noise_in(&self, period: u64, stream: u64) -> i64 {
        (((mix(stream, period) >> 50).cast_signed() * self.noise) >> 13) - self.noise
    }

    /// Not inlined, so that `at` stays small enough to be inlined into the loop over pods.
    #[inline(never)]
    fn trend(&self, second: i64) -> i64 {
        self.line(second) + self.grown(second)
    }

    pub(crate) fn is_constant(&self) -> bool {
        !self.has_trend() && self.sawtooth.is_none() && self.noise == 0
    }

    /// Whether its peak changes over time.
    pub(crate) fn has_trend(&self) -> bool {
        self.points.len() > 1 || self.grows.is_some()
    }

    /// Whether the scenario does not give this curve.
    pub(crate) fn is_unset(&self) -> bool {
        self.points.is_empty()
    }

    /// An amount that the curve does not exceed from `from` to `to`, in one stream or in any.
    pub fn peak(&self, from: i64, to: i64, stream: Option<u64>) -> i64 {
        let periods = from.cast_unsigned() / NOISE_PERIOD..=to.cast_unsigned() / NOISE_PERIOD;
        let noise = stream.and_then(|stream| periods.map(|n| self.noise_in(n, stream)).max());
        let within = self.points[self.points.partition_point(|(second, _)| *second <= from)..]
            .iter()
            .take_while(|(second, _)| *second < to);
        let line = within.fold(self.line(from).max(self.line(to)), |most, (_, value)| {
            most.max(*value)
        });
        let tooth = self.sawtooth.map_or(0, |saw| saw.by.0);
        (line + self.grown(to) + tooth + noise.unwrap_or(self.noise)).clamp(0, MAX_AMOUNT)
    }

    /// Before the first point and after the last, the line is level.
    fn line(&self, second: i64) -> i64 {
        if self.points.len() < 2 {
            return self.level;
        }
        let next = self.points.partition_point(|(at, _)| *at <= second);
        match (self.points[next.saturating_sub(1)], self.points.get(next)) {
            ((t0, v0), Some(&(t1, v1))) if t0 < t1 => v0 + scale(v1 - v0, second - t0, t1 - t0),
            ((_, value), _) => value,
        }
    }

    fn grown(&self, second: i64) -> i64 {
        self.grows
            .map_or(0, |growth| scale(growth.by.0, second, growth.every.0))
    }

    fn finish(mut self) -> Result<Self, ValueError> {
        self.points.sort_by_key(|(second, _)| *second);
        if let Some(pair) = self.points.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(ValueError::TwoPoints(pair[0].0));
        }
        if [self.grows, self.sawtooth]
            .into_iter()
            .flatten()
            .any(|growth| growth.every.0 == 0)
        {
            return Err(ValueError::ZeroPeriod);
        }
        if self.points.is_empty() {
            self.points.push((0, 0));
        }
        self.level = self.points[0].1;
        Ok(self)
    }
}

/// Two numbers scrambled into one, by the finaliser of SplitMix64.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let mut x = a.wrapping_add(b.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

impl<'de> Deserialize<'de> for Curve {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CurveVisitor)
    }
}

/// A key of a curve.
enum Part {
    Grows,
    Sawtooth,
    Noise,
    Point(i64),
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const WORDS: &[&str] = &["grows", "sawtooth", "noise"];
        let key = String::deserialize(deserializer)?;
        match key.as_str() {
            "grows" => Ok(Self::Grows),
            "sawtooth" => Ok(Self::Sawtooth),
            "noise" => Ok(Self::Noise),
            time => match time.parse() {
                Ok(Seconds(second)) => Ok(Self::Point(second)),
                Err(_) if closest(time, WORDS.iter().copied()).is_some() => {
                    Err(Error::unknown_field(time, WORDS))
                }
                Err(why) => Err(Error::custom(format!("{why}, or use {}", WORDS.join(", ")))),
            },
        }
    }
}

struct CurveVisitor;

impl<'de> Visitor<'de> for CurveVisitor {
    type Value = Curve;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an amount such as 1Gi, or points such as {0s: 1Gi, 10m: 2Gi}")
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Curve, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Curve, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Curve, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Curve, E> {
        let Size(value) = text.parse().map_err(E::custom)?;
        Curve {
            points: vec![(0, value)],
            ..Curve::default()
        }
        .finish()
        .map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Curve, A::Error> {
        let mut curve = Curve::default();
        while let Some(part) = access.next_key()? {
            match part {
                Part::Grows => curve.grows = Some(access.next_value()?),
                Part::Sawtooth => curve.sawtooth = Some(access.next_value()?),
                Part::Noise => curve.noise = access.next_value::<Size>()?.0,
                Part::Point(second) => curve.points.push((second, access.next_value::<Size>()?.0)),
            }
        }
        curve.finish().map_err(Error::custom)
    }
}

impl JsonSchema for Curve {
    fn schema_name() -> Cow<'static, str> {
        "Curve".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let size = generator.subschema_for::<Size>();
        let growth = generator.subschema_for::<Growth>();
        json_schema!({
            "description":
                "A constant, or the sum of points joined by lines, growth, a saw-tooth and noise.",
            "anyOf": [size, {
                "type": "object",
                "properties": {"grows": growth, "sawtooth": growth, "noise": size},
                "patternProperties": {TIME_PATTERN: size},
                "additionalProperties": false,
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn curve(text: &str) -> Curve {
        evictcast_formats::base::yaml::documents(text.as_bytes())
            .unwrap()
            .remove(0)
    }

    #[test]
    fn the_parts_add_up() {
        let values = |text| [0, 10, 15, 20, 90].map(|second| curve(text).at(second, 0));
        assert_eq!(values("{20s: 300, 10s: 100}"), [100, 100, 200, 300, 300]);
        assert_eq!(
            values("{0s: 5, grows: {by: 60, every: 1m}}"),
            [5, 15, 20, 25, 95]
        );
        assert_eq!(
            values("{sawtooth: {by: 200, every: 20s}}"),
            [0, 100, 150, 0, 100]
        );
    }

    proptest! {
        #![proptest_config(evictcast_testkit::seeded())]

        #[test]
        fn no_value_exceeds_the_peak(
            amounts in [0..1000, 0..1000, 0..1000, 0..99, 0..99],
            from in 0_i64..60,
            span in 0_i64..30,
            stream: u64,
        ) {
            let [a, b, c, saw, noise] = amounts;
            let curve = curve(&format!(
                "{{5s: {a}, 12s: {b}, 40s: {c}, sawtooth: {{by: {saw}, every: 7s}}, noise: \
                 {noise}}}"
            ));
            let most = (from..=from + span)
                .map(|second| curve.at(second, stream))
                .max();
            let [of_stream, any] =
                [Some(stream), None].map(|stream| curve.peak(from, from + span, stream));
            prop_assert!(most <= Some(of_stream) && of_stream <= any);
        }
    }
}
