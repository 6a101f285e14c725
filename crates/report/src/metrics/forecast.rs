//! The metrics of forecasts, and the gauge that pages.

use evictcast_formats::terms::{cause_name, outcome_name, unit};
use evictcast_signals::{Forecast, Outlook};

use super::{Labels, Scrape};

pub(crate) fn add_outlook(scrape: &mut Scrape, outlook: &Outlook) {
    let labels = [
        ("outcome", outcome_name(outlook.outcome)),
        ("signal", outlook.signal.name()),
    ];
    let help = "Whether the signal is about to cause an eviction, or to fill a disk that no \
                threshold guards.";
    scrape.add(
        "eviction_imminent",
        help,
        &labels,
        outlook.is_imminent.map(f64::from),
    );
    let help =
        "The time until the first eviction, grace included, or until an unguarded disk is full.";
    add(scrape, "forecast_seconds", help, &labels, outlook.forecast);

    let Some(reason) = outlook.reason else { return };
    let labels = [("reason", cause_name(reason.cause)), labels[1]];
    let unit = unit(outlook.signal);
    let help =
        "The change each second that the forecast or the page rests on. It is negative for a fall.";
    scrape.add(
        &format!("forecast_rate_{unit}_per_second"),
        help,
        &labels,
        reason.rate,
    );
    scrape.add(
        &format!("forecast_fallen_{unit}"),
        "How far the signal has fallen.",
        &labels,
        reason.fallen as f64,
    );
    scrape.add(
        &format!("forecast_headroom_{unit}"),
        "What is left above the level that the forecast is about.",
        &labels,
        reason.headroom as f64,
    );
    scrape.add(
        "forecast_falling_seconds",
        "How long that fall has lasted.",
        &labels,
        reason.lasted.as_secs_f64(),
    );
}

pub(crate) fn add_crossing(scrape: &mut Scrape, labels: Labels, crossing: Option<Forecast>) {
    let help = "The time until the threshold is met. It is zero once it is.";
    add(scrape, "threshold_crossing_seconds", help, labels, crossing);
}

fn add(scrape: &mut Scrape, name: &str, help: &str, labels: Labels, forecast: Option<Forecast>) {
    let Some(Forecast {
        expected,
        earliest,
        latest,
        ..
    }) = forecast
    else {
        return;
    };
    for (estimate, left) in [
        ("earliest", earliest),
        ("expected", expected),
        ("latest", latest),
    ] {
        scrape.add(
            name,
            help,
            &[&[("estimate", estimate)], labels].concat(),
            left.as_secs_f64(),
        );
    }
}
