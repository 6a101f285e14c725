use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_signals::{Container, Pod, Quantity, Resource};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::{ProptestConfig, Strategy, any, proptest};

use super::workload::{Cure, Loss, Outcome, Part, PresentSpec, Sizes, advise};
use super::{OwnLimitHit, Remedy};
use crate::deaths::leak::Leak;

fn workload(kind: &str) -> Workload {
    Workload::of(PodId::new("shop", ""), Some(&Owner::new(kind, "cart")))
}

/// In bytes. A limit of 0 is none.
fn spec(request: i64, limit: i64) -> PresentSpec {
    let mut container = Container {
        name: "app".to_owned(),
        ..Container::default()
    };
    container.requests.memory = Some(Quantity::bytes(request));
    container.limits.memory = (limit > 0).then(|| Quantity::bytes(limit));
    PresentSpec {
        pod: Pod {
            containers: vec![container],
            ..Pod::default()
        },
        is_template: false,
    }
}

fn killed_at(limit: i64) -> Part<'static> {
    Part::HitOwnLimit {
        limit: OwnLimitHit::Memory {
            container: Some("app".to_owned()),
            is_certain: true,
        },
        size: Some(limit),
    }
}

fn loss(part: Part<'static>, usage: i64) -> Loss<'static> {
    Loss {
        part,
        usage: Some(usage * MEBIBYTE),
        then: Sizes {
            request: Some(256 * MEBIBYTE),
            limit: Some(0),
            is_partly_limited: false,
        },
        containers: vec!["app".to_owned()],
        room: Some(2437 * MEBIBYTE),
        leak: None,
        has_leak_ended: false,
    }
}

#[test]
fn kills_at_a_limit_that_has_been_raised_need_no_change() {
    let losses = [loss(killed_at(768 * MEBIBYTE), 768)];
    let present = spec(MEBIBYTE, 1280 * MEBIBYTE);
    let advice = advise(
        &workload("Deployment"),
        Resource::Memory,
        &losses,
        Some(&present),
    );
    assert_eq!(advice.remedy, None);
    assert_eq!(
        advice.outcomes,
        [Outcome::Cured(Cure::LimitRaised(1280 * MEBIBYTE))]
    );
}

#[test]
fn a_request_gives_up_its_margin_to_fit_the_node_and_is_not_given_if_it_cannot() {
    let remedy = |usage| {
        let losses = [loss(Part::Culprit { safe_limit: None }, usage)];
        advise(&workload("CronJob"), Resource::Memory, &losses, None)
            .remedy
            .unwrap()
    };
    assert_eq!(
        remedy(2372).brief(),
        "CronJob shop/cart: request 2437Mi, not 256Mi"
    );
    assert!(matches!(remedy(2500), Remedy::UseLess { .. }));
}

fn with_sidecar(mut spec: PresentSpec, request: i64) -> PresentSpec {
    let mut sidecar = Container::default();
    sidecar.requests.memory = Some(Quantity::bytes(request));
    spec.pod.containers.push(sidecar);
    spec
}

fn words_for(loss: Loss, present: &PresentSpec) -> String {
    let advice = advise(
        &workload("Deployment"),
        Resource::Memory,
        &[loss],
        Some(present),
    );
    advice.remedy.unwrap().to_string()
}

#[test]
fn a_new_sidecars_request_cures_nothing_and_its_lack_of_a_limit_hides_no_other() {
    let present = with_sidecar(spec(256 * MEBIBYTE, 1100 * MEBIBYTE), 700 * MEBIBYTE);
    let grew = |usage| loss(Part::Culprit { safe_limit: None }, usage);
    assert!(words_for(grew(900), &present).starts_with("Stop the growth"));
    assert!(words_for(grew(1000), &present).contains("with any limit at least as high"));
}

#[test]
fn a_token_rise_cures_nothing_and_the_pods_own_limit_rises_with_a_containers() {
    let mut present = spec(MEBIBYTE, 520 * MEBIBYTE);
    present.pod.limits.memory = Some(Quantity::bytes(600 * MEBIBYTE));
    let words = words_for(loss(killed_at(512 * MEBIBYTE), 512), &present);
    assert!(words.contains("from 520Mi to 624Mi"), "{words}");
    assert!(words.contains("as a whole must rise to 704Mi"), "{words}");
}

#[test]
fn a_leak_is_stopped_by_its_end_and_not_by_a_higher_limit() {
    let outcome = |has_leak_ended| {
        let leak = Some(Leak {
            per_hour: 1 << 26,
            base: 0,
            seconds: 3600,
        });
        let loss = Loss {
            leak,
            has_leak_ended,
            ..loss(killed_at(512 * MEBIBYTE), 512)
        };
        let present = spec(MEBIBYTE, 1024 * MEBIBYTE);
        advise(
            &workload("Deployment"),
            Resource::Memory,
            &[loss],
            Some(&present),
        )
        .outcomes[0]
    };
    assert_eq!(outcome(false), Outcome::Answered);
    assert_eq!(outcome(true), Outcome::Cured(Cure::LeakEnded));
}

/// A request, and a limit that is none or at least as high.
fn valid_sizes() -> impl Strategy<Value = (i64, i64)> {
    (0..4_i64 << 30, option::of(1..4_i64 << 30))
        .prop_map(|(request, more)| (request, more.map_or(0, |more| request + more)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..evictcast_testkit::seeded() })]

    /// The API server's rules are those of `validateResourceRequirements`.
    #[test]
    fn the_api_server_would_accept_any_advice_and_it_fits_the_node(
        deaths in vec((0..3_u8, 1..12_i64 << 30, valid_sizes(), option::of(0..1_i64 << 30)), 1..6),
        present in option::of(valid_sizes()),
        room in 1_i64 << 30..16 << 30,
        is_batch in any::<bool>(),
        has_sidecar in any::<bool>(),
    ) {
        let mut losses = Vec::new();
        for &(part, usage, (request, limit), leak) in &deaths {
            losses.push(Loss {
                part: match part {
                    0 if limit > 0 => killed_at(limit),
                    1 => Part::Culprit { safe_limit: Some(usage / 2 / MEBIBYTE * MEBIBYTE) },
                    _ => Part::Victim { is_some_containers: false, was_level: false, order: None },
                },
                usage: Some(usage),
                then: Sizes { request: Some(request), limit: Some(limit), ..Sizes::default() },
                containers: Vec::new(),
                has_leak_ended: false,
                room: Some(room),
                leak: leak.map(|base| Leak { per_hour: 1 << 26, base, seconds: 86_400 }),
            });
        }
        let workload = workload(if is_batch { "CronJob" } else { "Deployment" });
        let mut spec = present.map(|(request, limit)| spec(request, limit));
        if has_sidecar {
            spec = spec.map(|spec| with_sidecar(spec, 0));
        }
        let advice = advise(&workload, Resource::Memory, &losses, spec.as_ref());

        let new = advice.remedy.as_ref().map(Remedy::sizes).unwrap_or_default();
        let (request_now, limit_now) = present.unwrap_or(deaths[0].2);
        let request = new.request.unwrap_or(request_now);
        let limit = new.limit.unwrap_or(limit_now);
        let words = advice.remedy.as_ref().map(Remedy::to_string).unwrap_or_default();
        let limit_follows = words.contains("with any limit at least as high");
        assert!(limit == 0 || request <= limit || limit_follows, "{words}");
        for size in new.request.into_iter().chain(new.limit) {
            assert!(size > 0 && size <= room && size % MEBIBYTE == 0, "{:?}", advice.remedy);
        }
        assert!(request >= request_now);
    }
}
