use crate::context::{Context, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> anyhow::Result<Status> {
    anyhow::bail!("this command is not built yet")
}
