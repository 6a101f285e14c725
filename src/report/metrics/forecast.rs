//! The metrics of forecasts, and the gauge that pages.

use evictcast_signals::{Forecast, Outlook};

use super::{Labels, Scrape};
use crate::base::terms::outcome_name;

pub fn add_outlook(scrape: &mut Scrape, outlook: &Outlook) {
    let labels = [("outcome", outcome_name(outlook.outcome)), ("signal", outlook.signal.name())];
    let help = "Whether the signal is about to cause an eviction, or to fill a disk that no threshold guards.";
    scrape.add("eviction_imminent", help, &labels, outlook.is_imminent.map(f64::from));
    let help =
        "The time until the first eviction, grace included, or until an unguarded disk is full.";
    add(scrape, "forecast_seconds", help, &labels, outlook.forecast);
}

pub fn add_crossing(scrape: &mut Scrape, labels: Labels, crossing: Option<Forecast>) {
    let help = "The time until the threshold is met. It is zero once it is.";
    add(scrape, "threshold_crossing_seconds", help, labels, crossing);
}

fn add(scrape: &mut Scrape, name: &str, help: &str, labels: Labels, forecast: Option<Forecast>) {
    let Some(Forecast { expected, earliest, latest, .. }) = forecast else { return };
    for (estimate, left) in [("earliest", earliest), ("expected", expected), ("latest", latest)] {
        scrape.add(name, help, &[&[("estimate", estimate)], labels].concat(), left.as_secs_f64());
    }
}
