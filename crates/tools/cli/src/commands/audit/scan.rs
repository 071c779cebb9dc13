//! `mqseal audit scan`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use mqseal_keys::Inventory;
use mqseal_policy::MAX_FILE_BYTES;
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
    if let Some(page) = args.html.as_deref().filter(|page| would_overwrite(page, &args.paths)) {
        bail!("{} is among the files to scan: give --html another name", page.display());
    }
    let needles = needles(args)?;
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

/// An earlier report may be replaced.
fn would_overwrite(page: &Path, scanned: &[PathBuf]) -> bool {
    let Ok(page) = page.canonicalize() else { return false };
    let mut first = [0; 15];
    let is_page = File::open(&page).and_then(|mut it| it.read_exact(&mut first)).is_ok()
        && first == *b"<!doctype html>";
    !is_page
        && scanned.iter().flat_map(|path| path.canonicalize()).any(|path| page.starts_with(path))
}

fn needles(args: &Args) -> anyhow::Result<Needles> {
    let listed = args.find_file.as_deref().map(read_list).transpose()?.unwrap_or_default();
    let lines = listed.lines().filter(|line| !mqseal_scan::trim(line).is_empty());
    let texts: Vec<_> = args.find.iter().map(String::as_str).chain(lines).collect();
    if let Some(path) = args.find_file.as_ref().filter(|_| texts.len() == args.find.len()) {
        bail!("{} has no text to find: put one on each line", path.display());
    }
    let listed = &texts[args.find.len()..];
    if let Some(path) = &args.find_file
        && listed.iter().filter(|line| looks_like_columns(line)).count() * 2 > listed.len()
    {
        bail!(
            "{} looks like a table, or JSON or XML, and each line would be sought whole: put one text \
             on each line, or put double quotes around each line that is one text",
            path.display()
        );
    }
    Needles::new(&texts).map_err(|cause| anyhow!(cause))
}

fn looks_like_columns(line: &str) -> bool {
    let line = mqseal_scan::trim(line).trim_matches([',', ';', '|']);
    if let Some(quoted) = line.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        return quoted.replace("\"\"", "").contains('"');
    }
    // A person's name has a space after its comma.
    line.contains(['\t', ';', '|'])
        || line.replace(", ", "").contains(',')
        || line.starts_with(['[', '{', '<'])
}

fn read_list(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let mib = MAX_FILE_BYTES >> 20;
        bail!("{} is larger than {mib} MiB: scan for fewer texts at a time", path.display());
    }
    Ok(mqseal_policy::decode_file(path, &bytes)?)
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
    let shares = report.shares().into_iter().map(|(name, _, percent)| format!("{percent} {name}"));
    let unpacked = if report.shares.packed > 0 { ", once unpacked" } else { "" };
    if report.bytes > 0 {
        say(format!("Of those{unpacked}: {}.", shares.collect::<Vec<_>>().join(", ")))?;
    }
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
                row.backlog.map_or_else(|| "-".into(), |backlog| backlog.waiting.to_string()),
            ]
        });
        table::print(["DESTINATION", "RULE", "SEALED", "CLEAR", "DAMAGED", "STILL WAITING"], rows)?;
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
    for row in report.journals.iter().take(SHOWN) {
        say(printable(&format!("plaintext: {} is kept on disk by: {}", row.file, row.why_kept())))?;
    }
    more(report.journals.len())?;
    report.notes.iter().try_for_each(|note| say(format!("note: {}", printable(note))))?;
    report
        .doubts
        .iter()
        .take(SHOWN)
        .try_for_each(|doubt| say(format!("doubt: {}", printable(doubt))))?;
    more(report.doubts.len())?;
    say(format!("{}: {}", report.verdict.name().to_uppercase(), report.verdict.meaning()))
}
