//! Turns HCL into a tree. Whatever Terraform would have to work out becomes a computed value.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Body, Structure};
use hcl_edit::template::Element;
use serde_json::{Value, json};

use super::Resource;
use crate::platform::computed::COMPUTED;
use crate::platform::tree::{Content, LineIndex, ParseFault, Tree};
use crate::platform::unread::may_be_about_kubelet;

/// Each gives its argument in another encoding, or with less white space.
const WRAPPERS: [&str; 6] = [
    "base64encode",
    "base64gzip",
    "trimspace",
    "chomp",
    "yamlencode",
    "jsonencode",
];

/// Every block at the top counts as a resource. No fault quotes the text, which can hold passwords.
pub(super) fn resources(text: &str) -> Result<Vec<Resource>, ParseFault> {
    let body = hcl_edit::parser::parse_body(text).map_err(|error| ParseFault {
        line: Some(error.location().line() as u64),
        why: "this is not valid HCL, or is nested too deeply; `terraform validate` says what is \
              wrong"
            .to_owned(),
    })?;
    let source = Source {
        text,
        lines: LineIndex::of(text),
    };
    let mut resources = Vec::new();
    for structure in &body {
        let (kind, address, values) = match structure {
            // A file of variables has only these.
            Structure::Attribute(attribute) => {
                let line = source.line(attribute.span());
                let value = source.tree(&attribute.value, line);
                let name = attribute.key.to_string().trim().to_owned();
                (
                    "variable".to_owned(),
                    name.clone(),
                    value.under([name.as_str()].into_iter()),
                )
            }
            Structure::Block(block) => {
                let labels: Vec<&str> = block.labels.iter().map(|it| it.as_str()).collect();
                let keyword = block.ident.as_str();
                let (kind, address) = match (keyword, labels.first()) {
                    ("resource", Some(kind)) => (*kind, labels.join(".")),
                    _ => (keyword, [&[keyword], &labels[..]].concat().join(".")),
                };
                (kind.to_owned(), address, source.of_block(block))
            }
        };
        resources.push(Resource {
            kind,
            address,
            values,
        });
    }
    Ok(resources)
}

struct Source<'a> {
    text: &'a str,
    lines: LineIndex,
}

impl Source<'_> {
    fn line(&self, span: Option<Range<usize>>) -> u64 {
        self.lines.line_at(span.map_or(0, |it| it.start))
    }

    fn of_block(&self, block: &Block) -> Tree {
        Tree {
            line: self.line(block.span()),
            content: Content::Map(self.entries(&block.body)),
        }
    }

    fn entries(&self, body: &Body) -> Vec<(String, Tree)> {
        let mut entries = Vec::new();
        for structure in body {
            match structure {
                Structure::Attribute(attribute) => {
                    let value = self.tree(&attribute.value, self.line(attribute.span()));
                    entries.push((attribute.key.as_str().to_owned(), value));
                }
                // It is there any number of times, so none of its values is certain.
                Structure::Block(block) if block.has_ident("dynamic") => {
                    for (name, content) in block.labels.iter().zip(block.body.get_blocks("content"))
                    {
                        let mut tree = self.of_block(content);
                        mark_computed(&mut tree);
                        entries.push((name.as_str().to_owned(), tree));
                    }
                }
                Structure::Block(block) => {
                    entries.push((block.ident.as_str().to_owned(), self.of_block(block)));
                }
            }
        }
        entries
    }

    fn tree(&self, expression: &Expression, line: u64) -> Tree {
        let content = match expression {
            Expression::Null(_) => Content::Scalar(Value::Null),
            Expression::Bool(is_on) => Content::Scalar(json!(*is_on.value())),
            Expression::Number(number) => {
                let number = number.value();
                Content::Scalar(number.as_i64().map_or(json!(number.as_f64()), Value::from))
            }
            Expression::String(text) => Content::Scalar(json!(text.value())),
            Expression::StringTemplate(template) => {
                Content::Scalar(json!(self.text_of(template.iter())))
            }
            Expression::HeredocTemplate(heredoc) => {
                Content::Scalar(json!(self.text_of(heredoc.template.iter())))
            }
            Expression::Array(items) => Content::List(
                items
                    .iter()
                    .map(|it| self.tree(it, self.line(it.span())))
                    .collect(),
            ),
            Expression::Object(object) => {
                let entry = |(key, value): (&ObjectKey, &hcl_edit::expr::ObjectValue)| {
                    let name = match key {
                        ObjectKey::Ident(name) => name.as_str(),
                        ObjectKey::Expression(name) => name.as_str().unwrap_or(COMPUTED),
                    };
                    (
                        name.to_owned(),
                        self.tree(value.expr(), self.line(key.span())),
                    )
                };
                Content::Map(object.iter().map(entry).collect())
            }
            Expression::Parenthesis(inner) => return self.tree(inner.inner(), line),
            Expression::FuncCall(call)
                if WRAPPERS.contains(&call.name.name.as_str())
                    && let Some(argument) = call.args.get(0) =>
            {
                return self.tree(argument, self.line(argument.span()));
            }
            // Its source is kept, since that may name a setting.
            _ => Content::Scalar(json!(format!(
                "{COMPUTED} {}",
                self.source(expression.span())
            ))),
        };
        Tree { line, content }
    }

    fn source(&self, span: Option<Range<usize>>) -> &str {
        span.and_then(|it| self.text.get(it)).unwrap_or_default()
    }

    fn text_of<'e>(&self, elements: impl Iterator<Item = &'e Element>) -> String {
        let mut text = String::new();
        for element in elements {
            match element {
                Element::Literal(literal) => text += literal.value(),
                Element::Interpolation(_) => text += COMPUTED,
                Element::Directive(_) => {
                    let source = self.source(element.span());
                    if may_be_about_kubelet(source) {
                        return format!("{COMPUTED} {text}{source}");
                    }
                    if source.contains("${") {
                        text += COMPUTED;
                    }
                    // It keeps its lines, and so the text after it keeps its own.
                    text += &"\n".repeat(source.matches('\n').count());
                }
            }
        }
        text
    }
}

fn mark_computed(tree: &mut Tree) {
    match &mut tree.content {
        Content::Scalar(value) => {
            *value = json!(format!("{COMPUTED} {}", value.as_str().unwrap_or_default()));
        }
        Content::List(items) => items.iter_mut().for_each(mark_computed),
        Content::Map(entries) => {
            for (_, value) in entries {
                mark_computed(value);
            }
        }
    }
}
