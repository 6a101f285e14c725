//! `workloads`, and its patches.

use evictcast_testkit::api_server::with;
use evictcast_testkit::kubelet::MI;
use regex::Regex;
use serde_json::{Value, json};

use super::{Shop, applied};

fn named<'a>(answer: &'a Value, name: &str) -> &'a Value {
    let mut all = answer["workloads"].as_array().unwrap().iter();
    all.find(|it| it["name"] == name).unwrap()
}

#[test]
fn a_developer_learns_each_risk_and_gets_patches_that_kubectl_and_kustomize_take() {
    let Some(shop) = Shop::start() else { return };
    let table = shop.run("workloads -n shop");
    assert_eq!(table.code, 0, "{table:?}");
    // The volume goes on growing while the test runs.
    let grown = Regex::new(r"13[45]\d\dMi").unwrap();
    insta::assert_snapshot!(grown.replace_all(&table.stdout, "13500Mi"));
    has_the_fixed_json(&shop);

    let one = shop
        .run("workloads -n shop deploy/cart --report=cart.html")
        .stdout;
    assert!(
        one.contains("first in line on 0 of 2 nodes. Now it is on 2"),
        "{one}"
    );
    let page = std::fs::read_to_string(shop.cluster.home.at("/cart.html")).unwrap();
    // The first chart is the conclusion's, and each container has one of its use.
    assert_eq!(page.matches("<svg").count(), 4);
    assert_eq!(shop.run("workloads -n shop deploy/crat").code, 2);

    proposes_no_size_without_prometheus(&shop);
    patches_apply(&shop);
    never_undoes_a_change_that_is_not_rolled_out(&shop);
    leaves_out_what_a_limit_range_would_refuse(&shop);
}

fn has_the_fixed_json(shop: &Shop) {
    let answer = shop.run("workloads -n shop -o json").json();
    let memory = |name, index: usize| named(&answer, name)["containers"][index]["memory"].clone();
    let expected = json!({
        "request": 512 * MI,
        "limit": null,
        "peak": 1500 * MI,
        "leak": false,
        "proposed_request": 1500 * MI,
        "proposed_limit": null,
    });
    assert_eq!(memory("cart", 2), expected);
    assert_eq!(memory("cart", 1)["proposed_request"], 120 * MI);
    assert_eq!(memory("cart", 0)["peak"], Value::Null);
    assert_eq!(memory("export", 0)["proposed_limit"], 1229 * MI);
    assert_eq!(memory("ranker", 0)["leak"], true);
    assert_eq!(memory("ranker", 0)["proposed_request"], Value::Null);
    assert_eq!(named(&answer, "api")["risks"], json!([]));
    assert_eq!(named(&answer, "tuned")["patch"], Value::Null);
}

fn proposes_no_size_without_prometheus(shop: &Shop) {
    let outcome = shop.run("workloads -n shop -o json --prometheus=none");
    assert_eq!(outcome.code, 3, "{outcome:?}");
    for workload in outcome.json()["workloads"].as_array().unwrap() {
        assert_eq!(workload["status"], "unknown", "{workload}");
        assert_eq!(workload["patch"], Value::Null);
    }
    assert_eq!(
        shop.run("workloads -n shop --patch --prometheus=none").code,
        3
    );
}

fn patches_apply(shop: &Shop) {
    let of_cart = "jsonpath={.spec.template.spec.initContainers[*].name}/{..requests.memory}";
    let sized = "migrate proxy/";
    shop.write("all.yaml", shop.run("workloads -n shop --patch").stdout);
    shop.write(
        "kustomization.yaml",
        "resources: [shop.json]\npatches: [{path: all.yaml}]\n",
    );
    shop.write("built.yaml", shop.cluster.must("kustomize ."));
    shop.cluster.must("replace --dry-run=server -f built.yaml");
    let built = std::fs::read_to_string(shop.cluster.home.at("/built.yaml")).unwrap();
    assert!(
        built.find("name: migrate") < built.find("name: proxy") && built.contains("memory: 1229Mi"),
        "{built}"
    );

    shop.write(
        "bare.json",
        with(applied("idle"), "metadata", json!({"name": "idle"})),
    );
    shop.write(
        "idle.yaml",
        shop.run("workloads -n shop idle --patch --omit-namespace")
            .stdout,
    );
    shop.write(
        "kustomization.yaml",
        "namespace: shop\nresources: [bare.json]\npatches: [{path: idle.yaml}]\n",
    );
    assert!(shop.cluster.must("kustomize .").contains("memory: 360Mi"));

    shop.write(
        "cart.yaml",
        shop.run("workloads -n shop cart --patch").stdout,
    );
    let patched = shop.cluster.must(&format!(
        "patch -n shop deploy/cart --patch-file=cart.yaml --dry-run=server -o {of_cart}"
    ));
    assert!(
        patched.starts_with(sized) && patched.contains("1500Mi") && patched.contains("120Mi"),
        "{patched}"
    );
}

/// No controller runs here, so the pods keep their old sizes.
fn never_undoes_a_change_that_is_not_rolled_out(shop: &Shop) {
    shop.cluster
        .must("patch -n shop deploy/cart --patch-file=cart.yaml");
    shop.cluster
        .must("set resources -n shop deploy/cart -c app --requests=memory=2Gi");
    assert_eq!(shop.run("workloads -n shop cart --patch").stdout, "");
    let told = shop.run("workloads -n shop").stdout;
    assert!(
        told.contains("Deployment cart: The newest pod has other sizes"),
        "{told}"
    );
}

fn leaves_out_what_a_limit_range_would_refuse(shop: &Shop) {
    let rule = json!({"type": "Container", "max": {"memory": "1100Mi"}});
    shop.write(
        "range.json",
        json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "team"},
            "spec": {"limits": [rule]},
        }),
    );
    shop.cluster.must("create -n shop -f range.json");
    let outcome = shop.run("workloads -n shop cj/export --patch");
    assert_eq!(outcome.stdout, "");
    assert!(
        outcome
            .stderr
            .contains("LimitRange team allows a container at most 1100Mi"),
        "{outcome:?}"
    );
}
