use evictcast_testkit::tree::unpacked;
use proptest::prelude::{ProptestConfig, proptest};
use proptest::sample::{select, subsequence};

use super::Saved;
use crate::kube::cause::DeathCause;
use crate::kube::error::ObjectError;
use crate::kube::event::Age;
use crate::kube::pod_spec::DiskVolumes;

const DESCRIPTION: &str = "\
Name:             cart-7d9f5c6b8d-x2k4q
Namespace:        shop
Priority:         100
Node:             web-17/10.0.4.13
Start Time:       Tue, 03 Nov 2026 08:10:00 +0100
Labels:           app=cart
                  pod-template-hash=7d9f5c6b8d
Annotations:      Reason: a note of the team
                  State: Terminated
Status:           Running
Controlled By:    ReplicaSet/cart-7d9f5c6b8d
Containers:
  app:
    Container ID:   containerd://4f1c
    State:          Waiting
      Reason:       CrashLoopBackOff
    Last State:     Terminated
      Reason:       OOMKilled
      Exit Code:    137
      Started:      Tue, 03 Nov 2026 10:00:00 +0100
      Finished:     Tue, 03 Nov 2026 10:30:50 +0100
    Ready:          False
    Restart Count:  3
    Limits:
      memory:  200Mi
    Environment:
      memory:  1Gi
    Mounts:  <none>
Volumes:
  settings:
    Type:      ConfigMap (a volume populated by a ConfigMap)
    Name:      cart
    Optional:  false
QoS Class:     Burstable
Events:
  Type     Reason   Age                From     Message
  ----     ------   ----               ----     -------
  Warning  BackOff  2m (x9 over 1h5m)  kubelet  Back-off restarting failed container app
";

#[test]
fn a_description_gives_the_same_pod_however_it_was_pasted() {
    let unindented: Vec<&str> = DESCRIPTION.lines().map(str::trim).collect();
    let forms = [
        DESCRIPTION.to_owned(),
        DESCRIPTION.replace('\n', "\r\n"),
        DESCRIPTION.replace('\n', "\n\n"),
        DESCRIPTION.replace('\n', "\r"),
        DESCRIPTION.replace(' ', "\u{a0}"),
        DESCRIPTION.replace("OOMKilled", "\u{1b}[31mOOMKilled\u{1b}[0m"),
        DESCRIPTION.replace("memory:  1Gi", "Name:  shop"),
        DESCRIPTION.replace(
            "Exit Code:",
            "Message: a\nEnvironment: b\nExit Code: 0\nExit Code:",
        ),
        format!("apiVersion: apps/v1\nkind: Deployment\n\n{DESCRIPTION}"),
        unindented.join("\n"),
        format!("It died:\n```\n$ kubectl describe pod cart\n{DESCRIPTION}```\n"),
    ];
    for text in forms {
        let saved = Saved::parse(&text).unwrap();
        let [pod] = &saved.pods.unwrap()[..] else {
            panic!("{text}")
        };
        assert_eq!(pod.workload().to_string(), "Deployment shop/cart");
        assert_eq!(pod.node.as_deref(), Some("web-17"));
        assert_eq!(pod.disk_volumes, DiskVolumes::None);
        assert_eq!(pod.ending, None);
        let limit = pod.pod.containers[0].limits.memory;
        assert_eq!(limit.unwrap().value(), 200 << 20);
        let exit = &pod.container("app").unwrap().exits[0];
        assert!(exit.is_oom_kill() && exit.is_previous);
        assert_eq!(exit.finished.unwrap().to_string(), "2026-11-03T09:30:50Z");

        let event = &saved.events.unwrap()[0];
        let age = Age {
            first: 3900,
            last: 120,
        };
        assert_eq!((event.age, event.occurrences()), (Some(age), 9));
        assert_eq!(event.node().as_deref(), Some("web-17"));
    }
}

#[test]
fn an_excerpt_that_ends_above_the_limits_has_no_spec() {
    for end in ["    Limits:", "      memory:  200Mi"] {
        let (excerpt, _) = DESCRIPTION.split_once(end).unwrap();
        let pods = Saved::parse(excerpt).unwrap().pods.unwrap();
        assert!(pods[0].pod.containers.is_empty());
        assert_eq!(pods[0].containers[0].restarts, 3);
    }
}

#[test]
fn lines_that_were_filtered_out_do_not_mean_that_there_is_no_limit() {
    for later_key in ["QoS Class:", "Environment:", "Mounts:"] {
        let kept_keys = ["Containers:", "app:", "State:", "Reason:", later_key];
        let mut excerpt = "Name: cart\nNamespace: shop\n".to_owned();
        let (_, body) = DESCRIPTION.split_once("Controlled By").unwrap();
        for line in body.lines() {
            if kept_keys.iter().any(|key| line.contains(key)) {
                excerpt += &format!("{line}\n");
            }
        }
        let pods = Saved::parse(&excerpt).unwrap().pods.unwrap();
        assert!(pods[0].containers[0].exits[0].is_oom_kill());
        assert!(pods[0].pod.containers.is_empty(), "{excerpt}");
    }
}

#[test]
fn each_exit_that_grep_has_found_is_kept() {
    let found = "Last State: Terminated\nReason: OOMKilled\nExit Code: 137\n--\n\
                 Last State: Terminated\nReason: Error\nExit Code: 1\n";
    let pods = Saved::parse(found).unwrap().pods.unwrap();
    let codes: Vec<i64> = pods
        .iter()
        .map(|pod| pod.containers[0].exits[0].code)
        .collect();
    assert_eq!(codes, [137, 1]);
}

#[test]
fn an_eviction_in_a_table_is_on_the_node_that_the_pod_was_on_then() {
    let table = "50m Normal Scheduled pod/db-0 Successfully assigned shop/db-0 to n1\n\
                 9m Warning Evicted pod/db-0 The node was low on resource: memory.\n\
                 9m Normal Scheduled pod/db-0 Successfully assigned shop/db-0 to n2\n";
    let events = Saved::parse(table).unwrap().events.unwrap();
    assert_eq!(events[1].node().as_deref(), Some("n1"));
}

#[test]
fn every_table_of_events_is_read_with_or_without_its_headings() {
    let message = r#"Usage of EmptyDir volume "scratch" exceeds the limit "750Mi"."#;
    let rows = [
        (format!("9m Warning Evicted pod/export {message}"), ""),
        (
            format!("ci  9m  Warning  Evicted  pod/export  {message}"),
            "ci",
        ),
        (
            format!("ci  9m (x2 over 9m)  Warning  Evicted  Pod/export  {message}"),
            "ci",
        ),
        (
            format!(
                "9m  Warning  Evicted  pod/export    kubelet, n1  {message}  9m  1  export.18a"
            ),
            "",
        ),
    ];
    for (row, namespace) in rows {
        let events = Saved::parse(&row).unwrap().events.unwrap();
        let about = &events[0].involved_object;
        assert_eq!(
            [&about.kind, &about.namespace, &about.name],
            ["Pod", namespace, "export"]
        );
        assert_eq!(events[0].message, message);
        assert_eq!(events[0].age.unwrap().last, 540);
    }
}

#[test]
fn a_status_is_read_with_or_without_what_surrounds_it() {
    for text in [
        "status:\n  phase: Failed\n  reason: Evicted\n",
        "  status:\n    reason: Evicted\n",
        "phase: Failed\nreason: Evicted\n",
        r#"{"phase": "Failed", "reason": "Evicted"}"#,
        r#""status": {"phase": "Failed", "reason": "Evicted"}"#,
        r#"[{"status": {"phase": "Failed", "reason": "Evicted"}}]"#,
    ] {
        let pods = Saved::parse(text).unwrap().pods.unwrap();
        assert!(
            pods[0].ending.as_ref().unwrap().is_bare_eviction(),
            "{text}"
        );
    }
}

#[test]
fn a_real_kubelets_log_has_each_eviction_once() {
    let log = Saved::parse(&unpacked("real-incident/kubelet-eviction.log")).unwrap();
    let mut found = Vec::new();
    for logged in log.log.unwrap() {
        let stem = logged.pod.name.split('-').next().unwrap();
        let resource = logged.ending.resource.unwrap();
        found.push(format!(
            "{} {stem} {resource}",
            logged.clock.unwrap().time()
        ));
    }
    let truth = [
        "21:37:22 thumbs memory",
        "21:38:48 resizer memory",
        "21:39:14 ledger memory",
        "21:40:07 checkout memory",
        "21:52:41 indexer ephemeral-storage",
        "21:53:06 shipper ephemeral-storage",
    ];
    assert_eq!(found, truth);
}

#[test]
fn old_logs_and_json_logs_are_read_and_a_lone_line_gives_no_cause() {
    let old = "eviction manager: must evict pod(s) to reclaim memory\n\
               eviction manager: pods ranked for eviction: cart_shop(4f1c), web_shop(77aa)\n\
               eviction manager: pod cart_shop(4f1c) is evicted successfully\n";
    let lone = r#"{"ts":1793698924300.1,"msg":"Eviction manager: pod is evicted successfully",
        "pod":{"name":"cart","namespace":"shop"}}"#;
    let forms = [
        (old.to_owned(), DeathCause::NodePressure),
        (lone.replace('\n', ""), DeathCause::Other),
    ];
    for (text, cause) in forms {
        let log = Saved::parse(&text).unwrap().log.unwrap();
        assert_eq!(log.len(), 1);
        assert_eq!(log[0].pod.to_string(), "shop/cart");
        assert_eq!(log[0].ending.cause, cause);
    }
}

#[test]
fn what_holds_no_evidence_is_refused_for_what_it_is() {
    let refusal = |text| Saved::parse(text).err();
    assert_eq!(refusal("Hello"), Some(ObjectError::NoEvidence));
    assert_eq!(
        refusal("NAME READY STATUS RESTARTS AGE"),
        Some(ObjectError::PodTable)
    );
    assert_eq!(
        refusal("apiVersion: v1\nkind: Service\n"),
        Some(ObjectError::OnlyOtherKinds("Service".to_owned()))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..evictcast_testkit::seeded() })]

    #[test]
    fn no_lines_of_a_description_make_up_a_limit(
        lines in subsequence(DESCRIPTION.lines().collect::<Vec<_>>(), 0..30),
        separator in select(&["\n", "\né", "\nState: é\n"][..]),
    ) {
        let pods = Saved::parse(&lines.join(separator)).ok().and_then(|saved| saved.pods);
        for pod in pods.unwrap_or_default() {
            let has_limits = lines.contains(&"    Limits:");
            assert!(has_limits || pod.pod.containers.iter().all(|it| it.limits.memory.is_none()));
        }
    }
}
