//! `mqseal audit log`.

use std::io::{BufWriter, Write};

use jiff::Timestamp;
use mqseal_policy::Policy;
use mqseal_trail::{Record, Records};

use super::parse_time;
use crate::commands::key::session::warn;
use crate::context::{Context, Status, printable};

#[derive(clap::Args)]
pub struct Args {
    /// From this time on: 2026-03-31, 2026-03-31T14:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only about this queue or topic
    #[arg(long, visible_alias = "queue", value_name = "NAME")]
    destination: Option<String>,
    /// Only with this outcome
    #[arg(long, value_parser = ["ok", "refused", "failed"])]
    outcome: Option<String>,
    /// Only this action, such as put, get, browse, quarantine, key or recover
    #[arg(long)]
    action: Option<String>,
    /// Only about the message whose identity starts like this
    #[arg(long, value_name = "HEX")]
    message: Option<String>,
    /// How to print each record [default: text, or jsonl with --json]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    #[value(alias = "json")]
    Jsonl,
    Cef,
    #[value(alias = "syslog")]
    Rfc5424,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    let policy = Policy::load(&context.policy)?;
    let format = args.format.unwrap_or(if context.json { Format::Jsonl } else { Format::Text });
    let (mut records, mut out) =
        (Records::open(&policy.audit.dir, args.since), BufWriter::new(std::io::stdout()));
    for record in records.by_ref().filter(|record| args.wants(record)) {
        let line = match format {
            Format::Text => text(&record),
            Format::Jsonl => record.to_json(),
            Format::Cef => record.to_cef(),
            Format::Rfc5424 => record.to_rfc5424(),
        };
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    Ok(warn_of_unread(&records))
}

/// Says what was passed over, which makes the answer inconclusive.
pub fn warn_of_unread(records: &Records) -> Status {
    records
        .unread()
        .iter()
        .for_each(|it| warn(format_args!("{}: {}", it.path.display(), it.cause)));
    if records.unread().is_empty() { Status::Fine } else { Status::Inconclusive }
}

impl Args {
    fn wants(&self, record: &Record) -> bool {
        let is =
            |wanted: &Option<String>, found: &String| wanted.as_ref().is_none_or(|it| it == found);
        !record.is_bookkeeping()
            && self.until.is_none_or(|until| record.time < until)
            && is(&self.user, &record.user)
            && is(&self.destination, &record.destination)
            && is(&self.outcome, &record.outcome)
            && is(&self.action, &record.action)
            && self.message.as_ref().is_none_or(|start| record.message.starts_with(start))
    }
}

fn text(record: &Record) -> String {
    let Record { time, action, outcome, .. } = record;
    let message = record.message.get(..16).unwrap_or_default();
    let fields = [
        ("user", &*record.user),
        ("destination", &record.destination),
        ("from", &record.origin),
        ("key", &record.key),
        ("message", message),
        ("detail", &record.detail),
        ("cause", &record.cause),
    ];
    let is_word = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "._-/:@".contains(c));
    let fields = fields.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
        match is_word(value) {
            true => format!(" {name}={value}"),
            false => format!(" {name}={value:?}"),
        }
    });
    printable(&format!("{time:.3} {action:10} {outcome:7}{}", fields.collect::<String>()))
}
