//! `activemq.xml` against the policy. What needs a running broker, the plugin says in its log.

mod destinations;
mod plugins;

use std::path::Path;

use anyhow::{anyhow, ensure};
use mqseal_policy::Policy;
use roxmltree::{Document, Node, ParsingOptions};

use super::access::Account;
use super::report::{At, Report};
use super::{Config, coverage};
use crate::commands::setup::activemq::{FILES, PLUGIN, lib_folders};
use crate::context::installed;
use crate::signing::sha256;

/// One `<broker>`, and where its findings go.
struct Check<'a> {
    config: &'a Config,
    broker: Node<'a, 'a>,
    policy: &'a Policy,
    report: &'a mut Report,
}

pub fn parse(config: &Config) -> anyhow::Result<Document<'_>> {
    let (path, options) =
        (config.path.display(), ParsingOptions { allow_dtd: true, ..Default::default() });
    let document = Document::parse_with_options(&config.text, options)
        .map_err(|error| anyhow!("{path} is not well-formed XML: {error}"))?;
    ensure!(
        brokers(&document).next().is_some(),
        "{path} has no <broker> element: give the broker's activemq.xml"
    );
    Ok(document)
}

pub fn check(
    config: &Config,
    document: &Document,
    policy: &Policy,
    account: &Account,
    report: &mut Report,
) {
    for broker in brokers(document) {
        let mut check = Check { config, broker, policy, report };
        check.plugins(account);
        check.connectors();
        check.names();
        check.forwarding();
        check.virtual_topics();
        for include in named(broker, "include") {
            let text = "what this includes was not read";
            check.report.unchecked("not-understood", check.at(include), text);
        }
    }
    coverage::backlog(policy, report);
}

/// The plugin's two files, in a folder that the broker loads jars from.
pub fn check_files(config: &Config, lib: Option<&Path>, account: &Account, report: &mut Report) {
    let path = std::path::absolute(&config.path).ok();
    let found = || lib_folders(path.as_deref()).into_iter().find(|it| it.join(FILES[0]).exists());
    let Some(lib) = lib.map(Path::to_owned).or_else(found) else {
        let text =
            format!("{} is in none of the usual folders; copy it there, or give --lib", FILES[0]);
        return report.unchecked("plugin-files", config.at(0), text);
    };
    for name in FILES {
        let copy = lib.join(name);
        if !account.reads("the plugin", &copy, report) {
            continue;
        }
        let ours = installed(PLUGIN).and_then(|folder| sha256(&folder.join(name)).ok());
        if ours.is_some_and(|ours| sha256(&copy).is_ok_and(|theirs| theirs != ours)) {
            let text = "this is not the file that came with this command; copy the plugin again";
            report.warning("other-version", At::file(&copy), text);
        } else {
            report.ok("plugin-files", At::file(&copy), "the plugin's file can be read");
        }
    }
}

impl<'a> Check<'a> {
    fn at(&self, node: Node) -> At<'a> {
        self.config.at(node.document().text_pos_at(node.range().start).row as usize)
    }

    /// Whether `value` is known before the broker starts. If not, it says so.
    fn is_literal(&mut self, node: Node, value: &str) -> bool {
        let is_computed = value.contains("${") || value.contains("#{");
        if is_computed {
            let text = format!(
                "{value:?} is filled in when the broker starts; check a copy with its value"
            );
            self.report.unchecked("not-understood", self.at(node), text);
        }
        !is_computed
    }
}

fn brokers<'a>(document: &'a Document<'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    named(document.root(), "broker")
}

fn named<'a>(under: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    under.descendants().filter(move |node| node.tag_name().name() == name)
}

/// A setting of a bean or an element, in any of Spring's spellings.
fn setting<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    let attribute = node.attributes().find(|it| it.name() == name).map(|it| it.value());
    attribute.or_else(|| {
        let mut properties = node.children().filter(|it| it.tag_name().name() == "property");
        let property = properties.find(|it| it.attribute("name") == Some(name))?;
        property
            .attribute("value")
            .or_else(|| Some(named(property, "value").next()?.text()?.trim()))
    })
}

/// A flag, in any of the words that Spring takes for one.
fn flag(node: Node, name: &str) -> Option<bool> {
    let value = setting(node, name)?.trim().to_ascii_lowercase();
    Some(matches!(&*value, "true" | "on" | "yes" | "1"))
}
