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
        },
        room: Some(2437 * MEBIBYTE),
        leak: None,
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
    ) {
        let mut losses = Vec::new();
        for &(part, usage, (request, limit), leak) in &deaths {
            losses.push(Loss {
                part: match part {
                    0 if limit > 0 => killed_at(limit),
                    1 => Part::Culprit { safe_limit: Some(usage / 2 / MEBIBYTE * MEBIBYTE) },
                    _ => Part::Victim { is_some_containers: false, order: None },
                },
                usage: Some(usage),
                then: Sizes { request: Some(request), limit: Some(limit) },
                room: Some(room),
                leak: leak.map(|base| Leak { per_hour: 1 << 26, base, seconds: 86_400 }),
            });
        }
        let workload = workload(if is_batch { "CronJob" } else { "Deployment" });
        let spec = present.map(|(request, limit)| spec(request, limit));
        let advice = advise(&workload, Resource::Memory, &losses, spec.as_ref());

        let new = advice.remedy.as_ref().map(Remedy::sizes).unwrap_or_default();
        let (request_now, limit_now) = present.unwrap_or(deaths[0].2);
        let request = new.request.unwrap_or(request_now);
        let limit = new.limit.unwrap_or(limit_now);
        assert!(limit == 0 || request <= limit, "{:?}", advice.remedy);
        for size in new.request.into_iter().chain(new.limit) {
            assert!(size > 0 && size <= room && size % MEBIBYTE == 0, "{:?}", advice.remedy);
        }
        assert!(request >= request_now);
    }
}
