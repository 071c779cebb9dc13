//! `mqseal metrics`: counts and conditions in Prometheus's text format.

mod families;
mod format;
mod server;

use std::io::Write;
use std::net::TcpListener;

use anyhow::Context as _;
use serde_json::json;

use super::status::health::Health;
use crate::context::{Context, Status, say};

#[derive(clap::Args)]
pub struct Args {
    /// Serve them at http://ADDRESS/metrics, such as 127.0.0.1:9464, until stopped
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<Status> {
    let health = Health::of(&context.policy).of_a_site()?;
    let Some(address) = args.listen else {
        let families = families::of(&health);
        let text = if context.json { format::json(&families) } else { format::text(&families) };
        std::io::stdout().write_all(text.as_bytes())?;
        return Ok(Status::Fine);
    };
    let listener = TcpListener::bind(&address).with_context(|| {
        format!("cannot listen on {address:?} (give a free HOST:PORT, such as 127.0.0.1:9464)")
    })?;
    let url = format!("http://{}/metrics", listener.local_addr()?);
    say(if context.json { json!({"url": url}).to_string() } else { format!("Serving {url}") })?;
    server::serve(&listener, &|| format::text(&families::of(&Health::of(&context.policy))))
}
