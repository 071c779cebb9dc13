//! `mqseal setup`: the steps for each broker.

mod activemq;
pub mod ibmmq;

use std::path::{Path, PathBuf};

use mqseal_policy::Policy;

use crate::context::{Context, Status, installed, shell_word};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    broker: Broker,
}

#[derive(clap::Subcommand)]
enum Broker {
    /// The qm.ini stanza and the steps for IBM MQ
    Ibmmq(ibmmq::Args),
    /// The plugin bean and the steps for ActiveMQ Classic
    Activemq(activemq::Args),
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    match args.broker {
        Broker::Ibmmq(args) => ibmmq::run(args, context),
        Broker::Activemq(args) => activemq::run(args, context),
    }
}

const ROLLOUT: &str = "\
To protect a queue that is in use, change its rule in this order, with `mqseal policy apply`:
  a. seal = false           on every host, so that each can open before any seals
  b. plaintext = \"allow\"    with seal = true, until the clear messages have been read
  c. plaintext = \"refuse\"   the default
To back out, go from c to a, and wait until the sealed messages have been read.";

/// Where a file of this installation is or would be, and what to say if it is missing.
fn locate(relative: &str) -> (PathBuf, &'static str) {
    let missing =
        "\n(This copy of mqseal has no plugins. `make install` puts them where this says.)";
    installed(relative)
        .map_or_else(|| (Path::new("/usr/local").join(relative), missing), |path| (path, ""))
}

/// The commands that let a broker's group read the keys and write the trail.
fn access(policy: &Policy, group: &str) -> String {
    let secrets = format!(
        "{} {}",
        shell_word(policy.keys.master.secret_file()),
        shell_word(&policy.keys.keyring)
    );
    let audit = shell_word(&policy.audit.dir);
    format!("chgrp -R {group} {secrets} {audit}\nchmod 640 {secrets}")
}
