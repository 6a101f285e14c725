//! A running agent's `/api/v1/status`, for the forecasts that only its history can give.

use std::time::Duration;

use evictcast_signals::{Assessment, Forecast};
use hyper::body::Bytes;
use hyper::{Method, StatusCode};
use serde_json::Value;

use super::http::Url;
use super::within;

pub fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text, [10147; 2]).filter(|url| !url.is_https);
    url.ok_or("write it like http://127.0.0.1:10147")
}

/// Fills in the forecasts for the signals whose thresholds the agent has too.
pub fn add_forecasts(url: &Url, assessment: &mut Assessment) -> Result<(), String> {
    let request = url.request(Method::GET, "/api/v1/status", None)?;
    let reply = within(Duration::from_secs(5), url.send(None, request, Bytes::new(), 1 << 20))?;
    if reply.status != StatusCode::OK {
        return Err(format!("/api/v1/status gave {}", reply.status.as_u16()));
    }
    let status: Value = serde_json::from_slice(&reply.body?).unwrap_or_default();
    let signals = status["signals"].as_object().ok_or("its answer is no status")?;

    for outlook in &mut assessment.outlooks {
        let Some(told) = signals.get(outlook.signal.name()) else { continue };
        let theirs = told["thresholds"].as_array().map_or(&[][..], Vec::as_slice);
        let ours =
            assessment.thresholds.iter_mut().filter(|own| own.threshold.signal() == outlook.signal);
        let ours: Vec<_> = ours.collect();
        let is_same = ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(own, told)| own.level == told["value"].as_i64());
        if !is_same {
            return Err(format!(
                "its thresholds on {} are not the ones found here",
                outlook.signal
            ));
        }
        // A line that our own sample has crossed needs no forecast.
        for (own, told) in ours.into_iter().zip(theirs) {
            own.crossing = own.crossing.or(forecast(&told["crossing"]));
        }
        outlook.forecast = forecast(&told["forecast"]).or(outlook.forecast);
        outlook.is_imminent = outlook.is_imminent.max(told["imminent"].as_bool());
    }
    Ok(())
}

fn forecast(told: &Value) -> Option<Forecast> {
    let seconds = |key: &str| Duration::try_from_secs_f64(told[key].as_f64()?).ok();
    Some(Forecast::new(
        seconds("expected_seconds")?,
        seconds("earliest_seconds")?,
        seconds("latest_seconds")?,
    ))
}
