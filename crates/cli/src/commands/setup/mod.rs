//! `mqseal setup`: the steps for each broker.

mod activemq;
mod ibmmq;

use crate::context::{Context, Status};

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
