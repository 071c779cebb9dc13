//! `mqseal audit scan`.

use std::path::PathBuf;

use anyhow::{Context as _, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use mqseal_keys::Inventory;
use mqseal_scan::{Counts, Needles, Report, Scan, Verdict};
use mqseal_trail::{Action, Event};

use crate::commands::key::session::{Session, warn};
use crate::commands::policy::report::count;
use crate::context::{Context, Status, printable, say};
use crate::table;

/// How many findings and destinations a terminal is shown.
const SHOWN: usize = 20;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Files or folders. They are only read
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// Text that must not be there
    #[arg(long, value_name = "TEXT")]
    pub find: Vec<String>,
    /// A file of such texts, one on each line
    #[arg(long, value_name = "FILE")]
    pub find_file: Option<PathBuf>,
    /// Also write the report as one page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    if let Some(missing) = args.paths.iter().find(|path| matches!(path.try_exists(), Ok(false))) {
        bail!("{} does not exist: give the broker's data and log folders", missing.display());
    }
    let needles = Needles::new(&texts(args)?).map_err(|cause| anyhow!(cause))?;
    let report = if context.has_policy() {
        Session::run(context, Action::Inspect, "audit scan", |session| {
            Ok(scan(args, &needles, Some(session)))
        })?
    } else {
        scan(args, &needles, None)
    };
    if let Some(path) = &args.html {
        let written = std::fs::write(path, mqseal_scan::html(&report));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    if context.json {
        say(serde_json::to_string(&report)?)?
    } else {
        print(&report)?
    }
    Ok(match report.verdict {
        Verdict::Pass => Status::Fine,
        Verdict::Fail => Status::Finding,
        Verdict::Inconclusive => Status::Inconclusive,
    })
}

fn texts(args: &Args) -> anyhow::Result<Vec<String>> {
    let mut texts = args.find.clone();
    if let Some(path) = &args.find_file {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = match &bytes[..] {
            [0xff, 0xfe, rest @ ..] => mqseal_mqformat::codepage::decode(1200, false, rest),
            [0xfe, 0xff, rest @ ..] => mqseal_mqformat::codepage::decode(1200, true, rest),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
        };
        let text =
            text.with_context(|| format!("{} is not text: save it as UTF-8", path.display()))?;
        texts.extend(text.lines().filter(|line| !line.trim().is_empty()).map(String::from));
        if texts.len() == args.find.len() {
            bail!("{} has no text to find: put one on each line", path.display());
        }
    }
    Ok(texts)
}

fn scan(args: &Args, needles: &Needles, session: Option<&Session>) -> Report {
    let keyring = session.and_then(|session| {
        session
            .open()
            .inspect_err(|error| warn(format_args!("envelopes are not verified: {error}")))
            .ok()
    });
    let policy = session.map(|session| &session.policy);
    let inventory = match &keyring {
        Some(keyring) => Some(keyring.inventory().clone()),
        None => policy.and_then(|policy| Inventory::read(&policy.keys.keyring).ok()),
    };
    let listing = mqseal_stores::walk(&args.paths);
    let bar = ProgressBar::new(listing.files.iter().map(|file| file.len).sum());
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (paths, progress) = (&args.paths[..], &|bytes| bar.inc(bytes));
    let (keyring, inventory) = (keyring.as_ref(), inventory.as_ref());
    let report =
        Scan { paths, listing: &listing, needles, policy, keyring, inventory, progress }.run();
    bar.finish_and_clear();
    if let Some(session) = session.filter(|_| keyring.is_some()) {
        let (count, cause) = (Some(report.counts.verified), report.verdict.name());
        session.record(&Event { count, cause, ..session.event() }).unwrap_or_else(warn);
    }
    report
}

fn print(report: &Report) -> std::io::Result<()> {
    let more = |all: usize| match all.saturating_sub(SHOWN) {
        0 => Ok(()),
        more => say(format!("  and {more} more: see --json or --html")),
    };
    let Counts { sealed, verified, partial, damaged, clear } = report.counts;
    say(format!("Read {} bytes in {}.", report.bytes, count(report.files.len(), "file")))?;
    say(printable(&format!(
        "Searched for: {}.",
        report.searched[..report.searched.len().min(SHOWN)].join("; ")
    )))?;
    say(format!(
        "Sealed {sealed} (verified {verified}), partial {partial}, damaged {damaged}, clear {clear}."
    ))?;
    if !report.destinations.is_empty() {
        say("")?;
        let rows = report.destinations.iter().take(SHOWN).map(|row| {
            let [sealed, clear, damaged] =
                [row.counts.sealed, row.counts.clear, row.counts.damaged].map(|n| n.to_string());
            [
                row.name.clone(),
                row.rule.clone().unwrap_or_else(|| "-".into()),
                sealed,
                clear,
                damaged,
            ]
        });
        table::print(["DESTINATION", "RULE", "SEALED", "CLEAR", "DAMAGED"], rows)?;
        more(report.destinations.len())?;
    }
    let used: Vec<_> = report.keys.iter().filter(|key| key.counts != Counts::default()).collect();
    if !used.is_empty() {
        say("")?;
        let rows = used.iter().take(SHOWN).map(|key| {
            let rule = key.rule.clone().unwrap_or_else(|| "-".into());
            [
                key.id.clone(),
                rule,
                key.state.into(),
                key.counts.sealed.to_string(),
                key.counts.verified.to_string(),
            ]
        });
        table::print(["KEY", "RULE", "STATE", "SEALED", "VERIFIED"], rows)?;
        more(used.len())?;
    }
    say("")?;
    for finding in report.findings.iter().take(SHOWN) {
        let at = finding.offset.map(|offset| format!(" at {offset}")).unwrap_or_default();
        let on = finding.destination.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        say(printable(&format!("found: {}{at}: {}{on}", finding.file, finding.detail)))?;
    }
    more(report.findings.len() + report.unlisted as usize)?;
    report
        .doubts
        .iter()
        .take(SHOWN)
        .try_for_each(|doubt| say(format!("doubt: {}", printable(doubt))))?;
    more(report.doubts.len())?;
    say(format!("{}: {}", report.verdict.name().to_uppercase(), report.verdict.meaning()))
}
