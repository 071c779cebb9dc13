//! What a broker that evaluates selectors itself is shown of a sealed message, and
//! which part of a selector it is given. `docs/selectors.md` specifies the stored form.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mqseal_keys::Tokenizer;
use mqseal_policy::{Rule, Select};
use mqseal_property::{Lookup, Property, Value};
use mqseal_selector::{Exposure, Plan, Remedy, Selector, Visibility, stored_token};

use crate::snapshot::no_key;
use crate::{Refusal, RefusalKind, Snapshot};

/// The start of the names of the properties that mqseal adds for the broker.
pub const COPY_FOLDER: &str = "mqseal.";

/// A property of every message that is sealed whole and yet shows properties.
pub const SEALED_MARKER: &str = "mqseal.v";

/// What a name in a selector or a policy reads.
pub enum Reads<'a> {
    /// A field that the broker always sees.
    Routing,
    /// The property stored under this name, and nothing else.
    Property(Cow<'a, str>),
    /// A property if the message has it, and else a field that the broker always sees.
    Derived,
    /// Something that is known only after opening.
    Other,
}

/// A broker's meaning of names.
pub type Naming = fn(&str) -> Reads<'_>;

/// One entry of `properties.clear` or `properties.searchable`.
struct Shown<'a> {
    name: Cow<'a, str>,
    searchable: bool,
    tokenizer: Tokenizer,
}

struct Showing<'a> {
    shown: Vec<Shown<'a>>,
    naming: Naming,
}

impl Snapshot {
    /// The properties to store outside a message that `rule` seals whole.
    pub(crate) fn copies(
        &self,
        rule: &Rule,
        naming: Naming,
        properties: &dyn Lookup,
    ) -> Result<Vec<Property>, Refusal> {
        let mut copies = Vec::new();
        for shown in self.showing(rule, naming)?.shown {
            let value = properties.value(&shown.name);
            if shown.searchable {
                let token = stored_token(value.as_deref(), |bytes| shown.token(bytes));
                copies.push(Property::new(shown.stored_name(), Value::Text(token)));
            } else {
                copies.push(Property::new(shown.stored_name(), Value::Text("1".into())));
                copies.extend(value.map(|value| Property::new(shown.name, value.into_owned())));
            }
        }
        if !copies.is_empty() {
            copies.push(Property::new(SEALED_MARKER, Value::Text("1".into())));
        }
        Ok(copies)
    }

    /// Divides a selector between the broker and a filter after decryption.
    pub fn plan(&self, rule: &Rule, naming: Naming, selector: &Selector) -> Result<Plan, Refusal> {
        if rule.encrypt_rfh2_header {
            return Ok(mqseal_selector::plan(selector, &self.showing(rule, naming)?));
        }
        let reads = || selector.identifiers().into_iter().map(naming);
        if reads().any(|what| matches!(what, Reads::Other)) {
            return Ok(mqseal_selector::plan(selector, &Showing { shown: Vec::new(), naming }));
        } else if reads().any(|what| matches!(what, Reads::Derived)) {
            // The broker could evaluate it, but would misjudge a backlog that was sealed whole.
            return Ok(Plan {
                broker: None,
                exact: true,
                needs_filter: true,
                blockers: Vec::new(),
            });
        }
        let is_routing = |name: &str| matches!(naming(name), Reads::Routing);
        Ok(mqseal_selector::plan_readable(selector, &is_routing, SEALED_MARKER))
    }

    /// Refuses a plan that leaves work for after decryption, under
    /// `select = "before-decrypt"` or where the adapter gives a reason why it `cannot` filter.
    pub fn accept_plan(
        &self,
        rule: &Rule,
        plan: &Plan,
        cannot: Option<&str>,
    ) -> Result<(), Refusal> {
        let file = self.policy().path.display();
        let why = match cannot {
            _ if plan.exact => return Ok(()),
            Some(why) => why.to_owned(),
            None if rule.select == Select::AfterDecrypt => return Ok(()),
            None => format!("{file}:{} says select = \"before-decrypt\"", rule.lines.select),
        };
        let remedies = plan.blockers.iter().map(|blocker| {
            let (list, line) = match blocker.remedy {
                Remedy::Searchable => ("searchable", rule.lines.searchable),
                Remedy::Clear => ("clear", rule.lines.clear),
            };
            let name = &blocker.identifier;
            format!("{name:?} is sealed: add properties.{list} = [{name:?}] at {file}:{line}")
        });
        let mut remedies: Vec<_> = remedies.collect();
        if remedies.is_empty() {
            remedies.push("it is too long once rewritten: shorten it".into());
        }
        let cause = format!("the selector needs decryption, and {why}. {}", remedies.join("; "));
        Err(Refusal::new(RefusalKind::Selector, cause))
    }

    fn showing<'a>(&self, rule: &'a Rule, naming: Naming) -> Result<Showing<'a>, Refusal> {
        let clear = rule.clear.iter().map(|name| (name, false));
        let mut shown = Vec::new();
        for (name, searchable) in clear.chain(rule.searchable.iter().map(|name| (name, true))) {
            let Reads::Property(name) = naming(name) else { continue };
            if !name.starts_with(COPY_FOLDER) {
                let tokenizer = self
                    .with_key(|it| it.keyring.tokenizer(&rule.name, rule.tenant_name(), &name))?;
                shown.push(Shown {
                    name,
                    searchable,
                    tokenizer: tokenizer.ok_or_else(|| no_key(rule))?,
                });
            }
        }
        Ok(Showing { shown, naming })
    }
}

impl Shown<'_> {
    fn stored_name(&self) -> String {
        let kind = if self.searchable { 't' } else { 'c' };
        format!("{COPY_FOLDER}{kind}{}", self.tokenizer.label())
    }

    fn token(&self, canonical: &[u8]) -> String {
        URL_SAFE_NO_PAD.encode(self.tokenizer.token(canonical))
    }
}

impl Showing<'_> {
    fn find(&self, identifier: &str) -> Option<&Shown<'_>> {
        let Reads::Property(name) = (self.naming)(identifier) else { return None };
        self.shown.iter().find(|shown| shown.name == name)
    }
}

impl Exposure for Showing<'_> {
    fn visibility(&self, identifier: &str) -> Visibility {
        match self.find(identifier) {
            Some(shown) if shown.searchable => {
                Visibility::Searchable { token_name: shown.stored_name() }
            }
            Some(shown) => Visibility::Clear { marker: shown.stored_name() },
            None if matches!((self.naming)(identifier), Reads::Routing) => Visibility::Routing,
            None => Visibility::Sealed,
        }
    }

    fn token(&self, identifier: &str, canonical: &[u8]) -> String {
        self.find(identifier).map(|shown| shown.token(canonical)).unwrap_or_default()
    }
}
