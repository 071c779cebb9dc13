//! The operations that open and seal no message.

use mqseal_interceptor::{Receipt, Refusal, RefusalKind, Snapshot};
use mqseal_policy::{Kind, Reach, Rule, Select, Wildcards};
use mqseal_selector::Selector;
use mqseal_trail::{Action, Outcome};

use crate::properties::naming;
use crate::request::{Request, TOPIC};
use crate::{Op, Reply, Status, failed};

pub(crate) fn perform(
    snapshot: &Snapshot,
    op: Op,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let (call, text) =
        (request.call(request.rule(snapshot)), |index| request.field(index).unwrap_or_default());
    match op {
        // Whether the caller is permitted, is a mover, has boundaries and is any rule's mover,
        // and whether the rule seals. Then the rule's name and its quarantine queue.
        Op::Cover => {
            let who = &request.caller.identity;
            out.push(&[snapshot.permits(&call).is_ok(), call.by_mover()].map(u8::from));
            out.push(
                &[snapshot.is_bounded(who), snapshot.policy().is_mover_anywhere(who)].map(u8::from),
            );
            out.push(&[u8::from(call.rule.is_some_and(|rule| rule.seal))]);
            out.push_field(call.rule.map(|rule| rule.name.as_bytes()));
            out.push_field(call.rule.map(|rule| rule.quarantine.as_bytes()));
        }
        Op::Authorize => snapshot.authorize(&call)?,
        Op::Subscribe => return subscribe(snapshot, request, out),
        Op::CheckReply => {
            call.rule.into_iter().for_each(|rule| snapshot.warn_uncovered_reply(rule, text(0)))
        }
        // What happened, and why.
        Op::Report => {
            let receipt = Receipt::of(request.content, "");
            let (action, outcome) = match text(0) {
                "quarantined" => (Action::Quarantine, Outcome::Ok),
                "not quarantined" => (Action::Quarantine, Outcome::Failed),
                "spooled" => (Action::Spool, Outcome::Ok),
                "not spooled" => (Action::Spool, Outcome::Failed),
                "failed" => {
                    snapshot.record_failure(&call, &receipt, text(1));
                    return Ok(Status::Done);
                }
                _ => return Err(snapshot.refuse(&call, failed(text(1)))),
            };
            snapshot.report(&call, action, outcome, &receipt, text(1));
        }
        Op::SealSelector => out.push(snapshot.keys()?.seal_selector(text(0)).as_bytes()),
        Op::OpenSelector => {
            let selector = snapshot.keys()?.open_selector(text(0));
            out.push(
                selector
                    .ok_or_else(|| failed("a selector was sealed under another keyring"))?
                    .as_bytes(),
            );
        }
        // The broker's name, and the quarantine queue's.
        Op::Spool => snapshot.spool().keep(text(0), text(1), request.content).map_err(failed)?,
        Op::Unspool => {
            snapshot.spool().remove(text(0), text(1), request.content).map_err(failed)?
        }
        // One message for each queue: its queue and its bytes.
        Op::NextSpooled => snapshot.spool().drain(text(0), |waiting| {
            out.push_field(Some(waiting.queue.as_bytes()));
            out.push_field(Some(&waiting.message));
            false
        }),
        Op::Put | Op::Peek | Op::PeekWhole | Op::Deliver => {
            return Err(failed("not an operation of this kind"));
        }
    }
    Ok(Status::Done)
}

/// Its texts are the selector and, for a wildcard, anything. `Unchanged` if it reaches no rule.
/// The reply is two bytes: whether the caller may open all that those rules cover, and whether
/// there is only one.
fn subscribe(
    snapshot: &Snapshot,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let kind = if request.has(TOPIC) { Kind::Topic } else { Kind::Queue };
    let reach = |filter: &str| snapshot.policy().reach(kind, filter, Wildcards::ActiveMq);
    let reach = request.field(1).map(|_| {
        // `A.>` also matches A itself, which should not hide from its reader that all else is barred.
        let below =
            request.destination.strip_suffix(".>").map(|parent| reach(&format!("{parent}.*.>")));
        let all = reach(&request.destination);
        let whole =
            all.whole.or(below.and_then(|below| below.whole)).filter(|_| all.rules.len() == 1);
        Reach { whole, ..all }
    });
    let (whole, rules) = match &reach {
        Some(reach) => (reach.whole.as_ref(), reach.rules.iter().collect()),
        None => (request.rule(snapshot), Vec::from_iter(request.rule(snapshot))),
    };
    let call = request.call(whole);
    snapshot.authorize(&call)?;
    if let Some(selector) = request.field(0).filter(|_| !call.by_mover()) {
        let check = |rule: &&std::sync::Arc<Rule>| check_selector(snapshot, rule, selector);
        rules.iter().try_for_each(check).map_err(|refusal| snapshot.refuse(&call, refusal))?;
    }
    let who = &request.caller.identity;
    let opens = |rule: &Rule| !rule.is_mover(who) && rule.refusal(who, call.verb).is_none();
    let opens_all = !snapshot.is_bounded(who) && rules.iter().all(|rule| opens(rule));
    out.push(&[opens_all, rules.len() == 1].map(u8::from));
    Ok(if rules.is_empty() { Status::Unchanged } else { Status::Done })
}

fn check_selector(snapshot: &Snapshot, rule: &Rule, text: &str) -> Result<(), Refusal> {
    if rule.select == Select::AfterDecrypt || !rule.encrypt_rfh2_header {
        return Ok(());
    }
    let selector = Selector::parse(text).map_err(|_| {
        Refusal::new(
            RefusalKind::Selector,
            "under select = \"before-decrypt\" a selector must be plain JMS",
        )
    })?;
    snapshot.accept_plan(rule, &snapshot.plan(rule, naming, &selector)?, None)
}
