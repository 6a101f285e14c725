//! `nodes` and `pods` for someone who may not ask a kubelet.

use evictcast_testkit::run::eventually;
use serde_json::json;

use super::Shop;
use crate::nodes::column;

#[test]
fn nodes_and_pods_answer_from_prometheus_and_say_how_old_that_is() {
    let Some(shop) = Shop::start() else { return };
    let cart = "cart-7d9f5c6b8d-b2xk1";
    let of_pod = shop.run(&format!("pods shop/{cart}"));
    assert_eq!(of_pod.code, 0, "{of_pod:?}");
    for said in [
        "1st of 2",
        "The figures are from Prometheus, and are",
        "The thresholds are unknown",
    ] {
        assert!(of_pod.stdout.contains(said), "{said}: {of_pod:?}");
    }
    assert_eq!(
        shop.run(&format!("pods shop/{cart} --signal=nodefs.available"))
            .code,
        3
    );

    shop.cluster.must("create serviceaccount on-call");
    shop.cluster
        .must("create clusterrole on-call --verb=get,list --resource=nodes,pods");
    shop.cluster.must(
        "create clusterrolebinding on-call --clusterrole=on-call --serviceaccount=default:on-call",
    );
    let on_call = shop.cluster.login_as("default", "on-call");
    let admin = shop.cluster.admin();
    for (user, words) in [
        (&on_call, "nodes -o json"),
        (&admin, "nodes -o json --from-prometheus"),
    ] {
        let outcome = eventually("the role", || {
            Some(shop.run_as(user, words)).filter(|it| it.code == 0)
        });
        let report = outcome.json();
        assert_eq!(column(&report, "name"), json!(["web-2", "web-1"]));
        let fullest = &report["nodes"][0];
        assert_eq!(fullest["closest"]["headroom"], 600 << 20);
        assert_eq!(fullest["next_victim"]["name"], cart);
        assert_eq!(fullest["from_prometheus"]["thresholds_assumed"], true);
        assert!(report["nodes"][1]["needs_attention"].is_null(), "{report}");
        assert!(
            report["headline"]
                .to_string()
                .contains("from Prometheus, and up to"),
            "{report}"
        );
    }
    let without = shop.run_as(&on_call, "nodes --prometheus=none");
    assert!(
        without.code == 3 && without.stdout.contains("--from-prometheus"),
        "{without:?}"
    );
}
