//! The second name of a topic on ActiveMQ, whose MQTT connector may put `VirtualTopic.` before
//! the name that a client gives.

use std::sync::Arc;

use crate::coverage::{Coverage, Match, Reach};
use crate::overlap::may_overlap;
use crate::pattern::{Glob, Kind, Wildcards};
use crate::rule::Rule;

const PREFIX: &str = "VirtualTopic.";

/// The better of a topic's `own` match and that of the name after the prefix. A pattern's literal
/// prefix counts as if it began with `VirtualTopic.` too, and in a tie the name as written wins.
pub(crate) fn find<'a>(
    topics: &'a Coverage,
    name: &str,
    own: Option<Match<'a>>,
) -> Option<Match<'a>> {
    let excepts =
        |rule: &Rule| rule.exceptions(Kind::Topic).any(|it| it.glob.matches(name.as_bytes()));
    let inner = name.strip_prefix(PREFIX).and_then(|rest| topics.find(rest));
    let Some(inner) = inner.filter(|inner| !excepts(inner.rule)) else { return own };
    let rank = inner.pattern.glob.rank();
    let strength = (inner.pattern.is_exact(), if rank == 0 { 0 } else { PREFIX.len() + rank });
    own.filter(|own| (own.pattern.is_exact(), own.pattern.glob.rank()) >= strength).or(Some(inner))
}

/// Adds the rules that one of ActiveMQ's filters reaches through the prefix.
pub(crate) fn reach(topics: &Coverage, filter: &str, own: Reach) -> Reach {
    let Some((first, rest)) = filter.split_once('.') else { return own };
    let is_spelled_out = PREFIX.strip_suffix('.') == Some(first.trim());
    if !is_spelled_out && first.trim() != "*" {
        return own;
    }
    let glob = |filter| Glob::filter(filter, Kind::Topic, Wildcards::ActiveMq);
    let (inner, all) = (topics.reach(&glob(rest)), glob(filter));
    let mut rules = [own.rules, inner.rules].concat();
    rules.sort_by_key(|rule| rule.lines.rule);
    rules.dedup_by(|a, b| Arc::ptr_eq(a, b));
    // `VirtualTopic.>` also matches `VirtualTopic`, which has no second name.
    let spans = |rule: &Arc<Rule>| {
        is_spelled_out
            && !all.matches(first.trim().as_bytes())
            && !rule.exceptions(Kind::Topic).any(|it| may_overlap(&it.glob, &all))
    };
    let whole = own.whole.or(inner.whole.filter(spans)).filter(|_| rules.len() == 1);
    Reach { rules, whole }
}
