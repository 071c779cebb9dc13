//! `mqseal audit archive`.
//!
//! A day's folder is made under another name, and renamed once it is signed and synced. Then the
//! trail records it, and only then are the files removed. So a run can be killed at any point.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use mqseal_interceptor::trail_config;
use mqseal_keys::Keyring;
use mqseal_trail::{Action, Event, Hold, Holder, Liveness, OldDays, OldFile, Scope, Trail};
use serde_json::json;

use super::parse_time;
use crate::commands::key::session::{Session, warn};
use crate::context::{Context, Refused, Status, printable, say};
use crate::signing::{self, Signer};

#[derive(clap::Args)]
pub struct Args {
    /// Take the days before this one, in UTC: 2026-03-31, or an age such as 30d
    #[arg(long, value_name = "DATE", value_parser = parse_day)]
    before: Date,
    /// The archive. It gets a signed folder for each day
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A host, or a process on one, that cannot be seen from here and that you know has ended
    #[arg(long, value_name = "HOST[:PID]")]
    stopped: Vec<String>,
    /// Also take files in which `audit verify` finds tampering
    #[arg(long)]
    force: bool,
    /// Say what would be taken, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// One run, with both folders locked.
struct Archiver<'a> {
    session: &'a Session,
    /// Not the session's, since `on_failure` must not let a file go without its record.
    trail: Trail,
    signer: Signer,
    out: PathBuf,
    recorded: HashSet<(String, String)>,
    bar: ProgressBar,
}

pub fn run(args: &Args, context: &Context) -> anyhow::Result<Status> {
    Session::run(context, Action::Archive, "audit archive", |session| {
        let dir = &session.policy.audit.dir;
        let out = check_destination(&args.out, dir)?;
        let keyring = session.open().context("an archive is signed, which needs the keys")?;
        let _lock = lock(dir)?;
        let bar = file_bar("reading");
        let is_stopped = |it: &Holder| {
            args.stopped
                .iter()
                .any(|name| *name == it.host || *name == format!("{}:{}", it.host, it.pid))
        };
        let OldDays { files, unread, recorded } =
            OldDays::find(dir, args.before, is_stopped, |done, all| advance(&bar, done, all));
        bar.finish_and_clear();
        if let Some(unread) = unread.first() {
            bail!(
                "the trail does not show which files are still in use: {unread}. Run this as a \
                 user who can read all of it, or move that file elsewhere. Nothing was archived"
            );
        }
        let faults = match args.force || files.is_empty() {
            true => HashMap::new(),
            false => tampering(dir, &keyring)?,
        };
        let fault = |file: &OldFile| faults.get(&*file.path.to_string_lossy());
        let (taken, left): (Vec<_>, Vec<_>) = files.iter().partition(|file| {
            matches!(file.hold, None | Some(Hold::Needed(_))) && fault(file).is_none()
        });
        if args.dry_run {
            taken.iter().try_for_each(|file| {
                report(context, file, "would be archived", None, file.hold.as_ref().map(why))
            })?;
        } else if !taken.is_empty() {
            make_folder(&out).with_context(|| format!("cannot make {}", out.display()))?;
            let _lock = lock(&out)?;
            let trail = Trail::new(trail_config(&session.policy, "mqseal"));
            trail.set_key(keyring.audit_key());
            let (signer, bar) = (Signer::new(&keyring), file_bar("archiving"));
            bar.set_length(taken.len() as u64);
            let archiver = Archiver { session, trail, signer, out, recorded, bar };
            for day in taken.chunk_by(|one, other| one.day == other.day) {
                archiver.take(day, context)?;
            }
            archiver.bar.finish_and_clear();
        }
        for file in &left {
            report(
                context,
                file,
                "kept",
                None,
                fault(file).cloned().or(file.hold.as_ref().map(why)),
            )?;
        }
        if files.is_empty() && !context.json {
            say(format!("The audit folder has no file from before {}.", args.before))?;
        }
        Ok(if left.iter().any(|file| fault(file).is_some()) {
            Status::Finding
        } else {
            Status::Fine
        })
    })
}

impl Archiver<'_> {
    /// Archives one day's files.
    fn take(&self, files: &[&OldFile], context: &Context) -> anyhow::Result<()> {
        let digests = files.iter().map(|file| digest(&file.path));
        let digests = digests.collect::<anyhow::Result<Vec<_>>>()?;
        let places = self.store(files, &digests)?;
        for (file, digest) in files.iter().zip(&digests) {
            if !self.recorded.contains(&(file.name.clone(), hex::encode(digest))) {
                self.trail
                    .record(&Event {
                        origin: &self.out.to_string_lossy(),
                        message: digest,
                        count: Some(file.records),
                        detail: &file.name,
                        ..self.session.event()
                    })
                    .context("the day is in the archive, and stays in the audit folder until that can be recorded")?;
            }
        }
        // Before anything slow: a chain that a kill leaves open would put the trail in doubt.
        self.trail.close();
        let dir = &self.session.policy.audit.dir;
        // The records must outlast a power cut, if the removals do.
        sync_after(dir, files[0].day).with_context(|| format!("cannot sync {}", dir.display()))?;
        for (file, place) in files.iter().zip(&places) {
            let path = file.path.display();
            if file.hold.is_none() {
                let len =
                    file.path.metadata().with_context(|| format!("cannot read {path}"))?.len();
                ensure!(
                    len == file.len,
                    "{path} was written to meanwhile, and stays: run the command again"
                );
                fs::remove_file(&file.path).with_context(|| {
                    format!(
                        "{path} is archived, and cannot be removed: run this again as its owner"
                    )
                })?;
            }
            let state = if file.hold.is_none() { "archived" } else { "copied" };
            self.bar.suspend(|| {
                report(context, file, state, Some(place), file.hold.as_ref().map(why))
            })?;
        }
        Ok(())
    }

    /// Sees that the archive has a signed copy of each file, and says where.
    fn store(&self, files: &[&OldFile], digests: &[[u8; 32]]) -> anyhow::Result<Vec<PathBuf>> {
        let day = files[0].day;
        let (mut new, mut sound) = (self.out.join(day.to_string()), Vec::new());
        // A signed folder never changes, so a day's later files get another.
        for number in 2.. {
            if new.symlink_metadata().is_err() {
                break;
            }
            match signing::verify_folder(&new, self.signer.public_key()) {
                Ok(faults) if faults.is_empty() => sound.push(new),
                _ => warn(format_args!(
                    "{} is not as it was signed, and is left alone",
                    new.display()
                )),
            }
            new = self.out.join(format!("{day}.{number}"));
        }
        let partial = self.out.join(format!(".{day}.partial"));
        let cannot_write =
            || format!("cannot write {}; {day} stays in the audit folder", partial.display());
        if partial.exists() {
            fs::remove_dir_all(&partial).with_context(cannot_write)?;
        }
        let mut places = Vec::new();
        for (file, digest) in files.iter().zip(digests) {
            let name = format!("{}.gz", file.name);
            let holds_it = |folder: &Path| {
                mqseal_trail::digest(&folder.join(&name)).is_ok_and(|it| it == *digest)
            };
            let folder = sound.iter().find(|folder| holds_it(folder));
            if folder.is_none() && !holds_it(&partial) {
                let path = file.path.display();
                ensure!(
                    !partial.join(&name).exists(),
                    "{path} differs from another file of that name: move one away"
                );
                let written =
                    make_folder(&partial).and_then(|()| compress(&file.path, &partial.join(&name)));
                written
                    .inspect_err(|_| drop(fs::remove_dir_all(&partial)))
                    .with_context(cannot_write)?;
                ensure!(
                    holds_it(&partial),
                    "the copy of {path} differs from it: run the command again"
                );
            }
            places.push(folder.unwrap_or(&new).join(name));
            self.bar.inc(1);
        }
        if partial.exists() {
            self.signer.sign_folder(&partial)?;
            fs::rename(&partial, &new).with_context(cannot_write)?;
        }
        // Also after a run that was killed before it could.
        self.out
            .ancestors()
            .take(2)
            .try_for_each(|folder| match File::open(folder) {
                Err(_) if folder != self.out => Ok(()),
                opened => opened?.sync_all(),
            })
            .with_context(|| format!("cannot sync {}", self.out.display()))?;
        Ok(places)
    }
}

/// Progress through the trail's files, shown on a terminal.
pub fn file_bar(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos} of {len} files");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_message(doing)
}

pub fn advance(bar: &ProgressBar, done: u64, all: u64) {
    bar.set_length(all);
    bar.set_position(done);
}

fn parse_day(text: &str) -> anyhow::Result<Date> {
    let [day, today] =
        [parse_time(text)?, Timestamp::now()].map(|it| Offset::UTC.to_datetime(it).date());
    ensure!(day <= today, "only finished days can be archived: give {today} or earlier");
    Ok(day)
}

/// The archive's full path, which need not exist yet.
fn check_destination(out: &Path, audit: &Path) -> anyhow::Result<PathBuf> {
    let audit = audit.canonicalize().with_context(|| format!("cannot read {}", audit.display()))?;
    let out = std::path::absolute(out).context("--out needs a folder")?;
    let real = out
        .ancestors()
        .find_map(|known| Some((known.canonicalize().ok()?, out.strip_prefix(known).ok()?)));
    let (known, rest) = real.with_context(|| format!("cannot find {}", out.display()))?;
    ensure!(known.is_dir(), "{} is not a folder: give another --out", known.display());
    let climbs = rest.components().any(|part| part == std::path::Component::ParentDir);
    ensure!(!climbs, "{} goes through a folder that does not exist", out.display());
    let out: PathBuf = known.components().chain(rest.components()).collect();
    ensure!(
        !out.starts_with(&audit) && !audit.starts_with(&out),
        "the archive and the audit folder, {}, must not be inside one another: give another --out",
        audit.display()
    );
    Ok(out)
}

fn lock(folder: &Path) -> anyhow::Result<File> {
    let file = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(Refused(format!(
            "another `audit archive` is at work in {}: wait for it to end",
            folder.display()
        ))),
        // A file server may not lock a folder. Two runs can then fail each other, and lose nothing.
        Err(TryLockError::Error(_)) => Ok(file),
    }
}

/// Why each file that was changed should not be signed, by its path.
fn tampering(dir: &Path, keyring: &Keyring) -> anyhow::Result<HashMap<String, String>> {
    let bar = file_bar("verifying");
    let scope =
        Scope { dir, key: Some(keyring.audit_key()), checkpoints: None, hosts: &[], since: None };
    let result =
        mqseal_trail::verify_with_archives(scope, &[], |done, all| advance(&bar, done, all))?;
    bar.finish_and_clear();
    let faults = result.changed.into_iter().map(|(file, kind)| {
        let kind = kind.name();
        (file, format!("it fails `mqseal audit verify` ({kind}). --force archives it as it is"))
    });
    Ok(faults.collect())
}

fn why(hold: &Hold) -> String {
    let (holder, what) = match hold {
        Hold::TooRecent => return "its day ended under a minute ago".into(),
        Hold::Elsewhere => return "it is in a folder below the audit folder: move it up".into(),
        Hold::Open(holder) => (holder, "may still write to it"),
        Hold::Needed(holder) => {
            (holder, "runs, and `status` and `key destroy` need what it says of that")
        }
    };
    let Holder { host, program, pid, state } = holder;
    let advice = match state {
        Liveness::Unknown => {
            format!(". It cannot be seen from here: if it has ended, add --stopped {host}:{pid}")
        }
        _ => String::new(),
    };
    format!("process {pid} ({program}) on {host} {what}{advice}")
}

fn report(
    context: &Context,
    file: &OldFile,
    state: &str,
    place: Option<&PathBuf>,
    cause: Option<String>,
) -> io::Result<()> {
    let (name, records, place) =
        (&file.name, file.records, place.map(|place| place.to_string_lossy()));
    if context.json {
        return say(
            json!({"file": name, "records": records, "state": state, "archive": place, "cause": cause}),
        );
    }
    let place = place.map(|place| format!(" to {place}")).unwrap_or_default();
    let cause =
        cause.map(|cause| format!(". It stays in the audit folder: {cause}")).unwrap_or_default();
    say(printable(&format!("{name}: {records} records, {state}{place}{cause}")))
}

fn digest(path: &Path) -> anyhow::Result<[u8; 32]> {
    mqseal_trail::digest(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Syncs this user's trail files of later days, one of which has the `archive` records.
fn sync_after(dir: &Path, day: Date) -> io::Result<()> {
    let own = format!("-u{}-", rustix::process::geteuid().as_raw());
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_later = name.get(..10).and_then(|it| it.parse().ok()) > Some(day);
        if is_later && name.contains(&own) && name.ends_with(".jsonl") {
            File::open(dir.join(name))?.sync_all()?;
        }
    }
    File::open(dir)?.sync_all()
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

fn compress(from: &Path, to: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o640).open(to)?;
    let mut packer = GzEncoder::new(BufWriter::new(file), Compression::default());
    io::copy(&mut mqseal_trail::contents(from)?, &mut packer)?;
    packer.finish()?.into_inner()?.sync_all()
}
