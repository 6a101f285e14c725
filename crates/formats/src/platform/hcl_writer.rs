//! Writes a fix as HCL.

use serde_json::Value;

use super::write::{HclPlace, quoted};

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}

fn string(value: &Value) -> String {
    escaped(&quoted(value))
}

fn escaped(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

/// Each map is a block.
pub(super) fn blocks(body: &Value) -> String {
    let mut text = String::new();
    for (key, value) in body.as_object().into_iter().flatten() {
        if value.is_object() {
            text += &format!("{key} {{\n{}}}\n", indented(&blocks(value)));
        } else {
            text += &format!("{key} = {}\n", string(value));
        }
    }
    text
}

pub(super) fn resource(kind: &str, name: &str, body: &Value) -> String {
    format!(
        "resource \"{kind}\" {} {{\n{}}}\n",
        string(&name.into()),
        indented(&blocks(body))
    )
}

pub(super) fn object(value: &Value) -> String {
    match value {
        Value::Object(map) => {
            let entry = |(key, value): (&String, &Value)| {
                let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric());
                let key = if is_bare {
                    key.clone()
                } else {
                    string(&key.as_str().into())
                };
                format!("{key} = {}\n", object(value))
            };
            format!(
                "{{\n{}}}",
                indented(&map.iter().map(entry).collect::<String>())
            )
        }
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(object).collect::<Vec<_>>().join(", ")
        ),
        scalar => string(scalar),
    }
}

/// Only `bootstrap_extra_args` is nothing but arguments. Elsewhere they go into a script.
pub(super) fn arguments(place: &HclPlace, text: String) -> String {
    if place.attribute == "bootstrap_extra_args" {
        format!(
            "# A managed group takes this only with enable_bootstrap_user_data and an ami_id.\n{} \
             = {}\n",
            place.attribute,
            string(&text.trim_end().into())
        )
    } else {
        text
    }
}

/// A managed group's launch template takes nothing else.
fn in_mime(node_config: &str) -> String {
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\n\
         Content-Type: application/node.eks.aws\n\n{node_config}\n--//--\n"
    )
}

/// The attribute that holds this text, in the form that the attribute takes.
pub(super) fn attribute_with_text(place: &HclPlace, text: &str) -> String {
    let heredoc = format!("<<-EOT\n{}EOT\n", indented(&escaped(text)));
    match place.attribute.as_str() {
        key @ ("cloudinit_pre_nodeadm" | "cloudinit_post_nodeadm") => {
            let part = format!("content_type = \"application/node.eks.aws\"\ncontent = {heredoc}");
            format!("{key} = [{{\n{}}}]\n", indented(&part))
        }
        "user_data" => {
            let whole = if text.contains("kind: NodeConfig") {
                in_mime(text)
            } else {
                text.to_owned()
            };
            format!(
                "# In an aws_launch_template, which the group's launch_template block names:\n\
         user_data = base64encode(<<-EOT\n{}EOT\n)\n",
                indented(&escaped(&whole))
            )
        }
        key => format!("{key} = {heredoc}"),
    }
}
