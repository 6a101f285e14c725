//! Node pools in Terraform, and in the JSON of a plan.

use serde_json::json;

use crate::platforms_wrapped::{assert_finds, judged, report};

fn gke(settings: &str) -> String {
    format!(
        "resource \"google_container_node_pool\" \"builds\" {{\n  cluster = var.cluster\n  \
         node_config {{\n    kubelet_config {{\n{settings}\n    }}\n  }}\n}}\n"
    )
}

const SOFT: &str = "eviction_soft {\n nodefs_available = \"20%\"\n}\n\
                    eviction_soft_grace_period {\n nodefs_available = \"1m\"\n}";

#[test]
fn a_pool_of_gke_is_judged_and_its_fix_is_hcl_that_ends_the_finding() {
    assert_finds("a.tf", &gke(SOFT), "soft-eviction-ineffective@5");
    let fix = report("a.tf", &gke(SOFT))["fix"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        fix.contains("resource \"google_container_node_pool\" \"builds\" {"),
        "{fix}"
    );
    let line = fix.lines().find(|line| line.contains(" = ")).unwrap();
    assert_eq!(
        judged("a.tf", &gke(&format!("{SOFT}\n{line}"))),
        (0, vec![])
    );
}

#[test]
fn a_missing_grace_period_is_given_in_hcl() {
    let pool = gke("eviction_soft {\n nodefs_available = \"20%\"\n}");
    let report = report("a.tf", &pool);
    let fix = report["findings"][0]["fix"].as_str().unwrap();
    assert!(
        fix.contains("eviction_soft_grace_period {")
            && fix.contains("nodefs_available = \"1m30s\""),
        "{fix}"
    );
}

#[test]
fn a_value_that_depends_on_a_variable_is_unknown() {
    for value in [
        "var.soft",
        "\"${var.percent}%\"",
        "var.big ? \"10%\" : \"20%\"",
    ] {
        assert_eq!(
            judged("a.tf", &gke(&SOFT.replace("\"20%\"", value))),
            (3, vec![]),
            "{value}"
        );
    }
    // This one cannot fail a file.
    assert_eq!(
        judged("a.tf", &gke("container_log_max_files = var.files")),
        (0, vec![])
    );
}

#[test]
fn a_pool_of_aks_has_only_the_providers_keys() {
    let aks = |settings: &str| {
        format!(
            "resource \"azurerm_kubernetes_cluster\" \"a\" {{\n  default_node_pool {{\n    \
             kubelet_config {{\n{settings}\n    }}\n  }}\n}}\n"
        )
    };
    assert_eq!(judged("a.tf", &aks("pod_max_pid = \"4096\"")), (0, vec![]));
    assert_finds(
        "a.tf",
        &aks("image_gc_high_threshold = 50"),
        "config-invalid@4",
    );
    assert_finds(
        "a.tf",
        &aks("image_gc_high_treshold = 90"),
        "config-invalid@4",
    );
}

#[test]
fn a_group_of_eks_has_its_settings_in_user_data() {
    let module = r#"module "eks" {
  source = "terraform-aws-modules/eks/aws"
  eks_managed_node_groups = {
    plain = {}
    tuned = {
      cloudinit_pre_nodeadm = [{
        content_type = "application/node.eks.aws"
        content      = <<-EOT
          apiVersion: node.eks.aws/v1alpha1
          kind: NodeConfig
          spec:
            kubelet:
              config:
                evictionHard:
                  memory.available: 500MB
        EOT
      }]
    }
    old = {
      enable_bootstrap_user_data = true
      bootstrap_extra_args = "--kubelet-extra-args '--eviction-hard=memory.available<1Gi'"
    }
  }
}
"#;
    assert_finds("a.tf", module, "config-invalid@15");
    assert_finds("a.tf", module, "defaults-dropped@21");
    for image in ["AL2_x86_64", "AL2023_x86_64_STANDARD"] {
        let ignoring = module.replace(
            "enable_bootstrap_user_data = true",
            &format!("ami_type = \"{image}\""),
        );
        assert_finds("a.tf", &ignoring, "setting-ignored@21");
    }
    let files = &report("a.tf", module)["files"];
    assert!(
        files[0]["fix"]
            .as_str()
            .unwrap()
            .contains("cloudinit_pre_nodeadm = [{")
    );
    assert!(
        files[2]["fix"]
            .as_str()
            .unwrap()
            .contains("bootstrap_extra_args = \"--kubelet-extra")
    );
}

#[test]
fn a_plan_has_the_variables_filled_in() {
    let plan = |unknown: serde_json::Value| {
        let address = "module.pools.google_container_node_pool.a[0]";
        let settings = json!({
            "eviction_soft": [{"nodefs_available": "20%", "memory_available": null}],
            "eviction_soft_grace_period": [{"nodefs_available": "1m"}],
            "eviction_minimum_reclaim": [],
            "pod_pids_limit": null,
        });
        let pool = json!({
            "address": address,
            "mode": "managed",
            "type": "google_container_node_pool",
            "values": {"node_config": [{"kubelet_config": [settings]}]},
        });
        let after_unknown = json!({"node_config": [{"kubelet_config": [unknown]}]});
        json!({
            "format_version": "1.2",
            "planned_values": {"root_module": {"child_modules": [{"resources": [pool]}]}},
            "resource_changes": [{"address": address, "change": {"after_unknown": after_unknown}}],
        })
        .to_string()
    };
    assert_finds("plan.json", &plan(json!({})), "soft-eviction-ineffective@1");
    let late = json!({"eviction_max_pod_grace_period_seconds": true});
    assert_eq!(judged("plan.json", &plan(late)), (3, vec![]));
}

#[test]
fn settings_that_a_module_takes_out_of_sight_are_unknown() {
    for body in [
        "eks_managed_node_group_defaults = local.all\neks_managed_node_groups = { a = {} }",
        "eks_managed_node_groups = { a = { bootstrap_extra_args = \"--a b ${var.more}\" } }",
        "eks_managed_node_groups = { a = { launch_template_id = var.id } }",
        "node_pools = [{ pod_pids_limit = 10 }]",
    ] {
        assert_eq!(
            judged("a.tf", &format!("module \"a\" {{\n{body}\n}}\n")),
            (3, vec![]),
            "{body}"
        );
    }
}
