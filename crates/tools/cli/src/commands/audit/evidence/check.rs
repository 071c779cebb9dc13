//! Runs `audit scan` or `audit verify` with the options that `audit evidence` was given, so
//! that the folder holds exactly what those commands print.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde::Serialize;
use serde_json::Value;

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

/// What a command printed under `--json`.
pub struct Checked {
    pub verdict: Verdict,
    pub printed: Vec<u8>,
    pub json: Value,
}

/// The arguments of the command `T`, as they were typed.
pub struct Check<T> {
    /// Each long option, or `None` for a path, and its value.
    given: Vec<(Option<String>, Option<OsString>)>,
    command: PhantomData<T>,
}

impl<T: clap::Args> Check<T> {
    fn arguments() -> Vec<Arg> {
        T::augment_args(Command::new("check")).get_arguments().cloned().collect()
    }

    /// The values of one option, or with `None` the paths.
    pub fn values(&self, option: Option<&str>) -> impl Iterator<Item = &OsString> {
        self.given.iter().filter(move |it| it.0.as_deref() == option).flat_map(|it| &it.1)
    }

    pub fn run(&self, name: &str, policy: &Path, html: Option<&Path>) -> anyhow::Result<Checked> {
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command.args(["audit", name, "--json", "--policy"]).arg(policy);
        if let Some(page) = html {
            command.arg("--html").arg(page);
        }
        for (option, value) in &self.given {
            let Some(option) = option else { continue };
            let mut word = OsString::from(format!("--{option}"));
            value.iter().for_each(|value| word.extend(["=".as_ref(), value.as_os_str()]));
            command.arg(word);
        }
        command.arg("--").args(self.values(None)).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        let output = command.output().with_context(|| format!("cannot run `audit {name}`"))?;
        let json: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let verdict = match (output.status.code(), json["verdict"].as_str()) {
            (Some(0), Some("pass")) => Verdict::Pass,
            (Some(1), Some("fail")) => Verdict::Fail,
            (Some(3), Some("inconclusive")) => Verdict::Inconclusive,
            _ => bail!("`audit {name}` gave no verdict ({})", output.status),
        };
        Ok(Checked { verdict, printed: output.stdout, json })
    }
}

impl<T: clap::Args> clap::Args for Check<T> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::arguments())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: clap::Args> clap::FromArgMatches for Check<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for argument in Self::arguments() {
            let (id, option) = (argument.get_id().as_str(), argument.get_long().map(String::from));
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let values = matches.get_raw(id).into_iter().flatten();
            let takes_values = argument.get_action().takes_values();
            given.extend(values.map(|value| (option.clone(), takes_values.then(|| value.into()))));
        }
        Ok(Self { given, command: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
