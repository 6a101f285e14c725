//! `why --report`: a page to send to the pod's owner.

use evictcast_report::document::Document;
use evictcast_report::document::Field;
use evictcast_report::document::Figure;
use evictcast_report::document::HeadingLevel;
use evictcast_report::table::BAD;
use evictcast_report::table::DIM;
use evictcast_report::table::PLAIN;
use evictcast_signals::Resource;
use jiff::Timestamp;

use super::answer::Answer;
use super::answer::stories;
use super::case::Case;
use super::text::sections;
use super::wording::Account;
use super::wording::resource_of;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::markup;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Curve;
use evictcast_report::run::chart::BOTTOM;
use evictcast_report::run::chart::LEFT;
use evictcast_report::run::chart::RIGHT;
use evictcast_report::run::chart::TOP;
use evictcast_report::run::chart::WIDTH;
use evictcast_report::run::chart::x_of;

const STORIES: usize = 50;

pub fn render(answer: &Answer) -> String {
    let stories = stories(&answer.cases);
    let mut document = Document::default();
    document
        .lines(PLAIN, stories.is_empty().then(|| answer.nothing_found()))
        .lines(BAD, &answer.failures);
    for story in stories.iter().take(STORIES) {
        let case = &answer.cases[story[0]];
        let account = Account::of(case);
        document.lines(DIM, answer.tally(story)).heading(HeadingLevel::Section, &account.headline);
        document.figure(Figure(chart(case).unwrap_or_default()));
        document.fields(
            sections(&account)
                .map(|(label, sentences)| Field { label, style: PLAIN, sentences })
                .into(),
        );
    }
    if stories.len() > STORIES {
        document.line(
            DIM,
            format!("Only the newest {STORIES} of {} stories are shown.", stories.len()),
        );
    }
    document.lines(DIM, &answer.reach).html(&format!("Deaths {}", answer.subject))
}

/// The node's signal with the culprit's and the victim's use, on one scale.
fn chart(case: &Case) -> Option<String> {
    let (death, culprit) = (&case.death, case.culprit());
    let (scene, died, resource) = (
        death.scene.as_ref()?,
        death.time?.as_second(),
        resource_of(death).unwrap_or(Resource::Storage),
    );
    let is_own_limit = matches!(death.cause, DeathCause::OomLimit | DeathCause::StorageLimit);
    let signal = death.signal.clone().unwrap_or(format!("available {}", resource.name()));
    let mut curves: Vec<(&str, String, &Curve)> =
        Vec::from_iter((!is_own_limit).then_some(("pod-0", signal, &scene.available)));
    for pod in &scene.pods {
        match (death.is(pod), culprit == Some(pod.to_string())) {
            (true, _) => curves.push(("pod-4", format!("{pod}, the victim"), &pod.curve)),
            (false, true) => curves.push(("pod-3", format!("{pod}, the culprit"), &pod.curve)),
            _ => {}
        }
    }
    curves.retain(|(.., curve)| curve.len() > 1);
    let points = || curves.iter().flat_map(|(.., curve)| curve.iter());
    let (start, end) =
        (points().map(|(at, _)| *at).min()?, points().map(|(at, _)| *at).max()?.max(died));
    let level = death.limit.filter(|_| is_own_limit || death.cause == DeathCause::NodePressure);
    let top = points().map(|(_, value)| *value).chain(level).max()?.max(1);
    let (x, y) = (
        |at: i64| x_of(at - start, end - start),
        |value: i64| BOTTOM - (BOTTOM - TOP) * value.max(0) as f64 / top as f64,
    );

    let mut svg = format!(
        r#"<svg viewBox="0 0 {WIDTH} {}" role="img" aria-label="Use before the death">"#,
        BOTTOM + 26.0
    );
    for value in [0, top / 2, top] {
        let (y, label) = (y(value), amount(resource, value));
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
            LEFT - 8.0,
            y + 4.0
        );
    }
    let step = [60, 120, 300, 600, 900]
        .into_iter()
        .find(|step| (end - start) / step <= 8)
        .unwrap_or((end - start) / 8);
    for at in (start / step + 1..=end / step).map(|n| n * step) {
        let (x, label) = (x(at), Timestamp::from_second(at).ok()?.strftime("%R").to_string());
        svg += &format!(
            r#"<path class="grid" d="M{x:.1} {TOP}V{BOTTOM}"/><text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
            BOTTOM + 16.0
        );
    }
    if let Some(level) = level {
        let (y, what) = (y(level), if is_own_limit { "limit" } else { "threshold" });
        svg += &format!(
            r#"<path class="hard" d="M{LEFT} {y:.1}H{RIGHT}"/><text class="hard" x="{}" y="{:.1}">{what} {}</text>"#,
            RIGHT + 6.0,
            y + 4.0,
            amount(resource, level)
        );
    }
    for (class, _, curve) in &curves {
        let points = Vec::from_iter(
            curve.iter().map(|(at, value)| format!("{:.1},{:.1}", x(*at), y(*value))),
        );
        svg += &format!(r#"<polyline class="pod-line {class}" points="{}"/>"#, points.join(" "));
    }
    svg += &format!(
        r#"<path class="warning" d="M{0:.1} {TOP}V{BOTTOM}"/><text x="{0:.1}" y="{1}" text-anchor="middle">died</text></svg>"#,
        x(died),
        TOP - 8.0
    );
    let key: String = curves
        .iter()
        .map(|(class, name, _)| format!(r#"<span class="{class}">━ {}</span> "#, markup(name)))
        .collect();
    Some(format!("{svg}\n<p class=\"key\">{key}<span class=\"dim\">Times are in UTC.</span></p>\n"))
}
