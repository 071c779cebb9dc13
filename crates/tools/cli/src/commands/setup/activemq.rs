//! `mqseal setup activemq`.

use mqseal_policy::Policy;
use serde_json::json;

use super::{ROLLOUT, access, locate};
use crate::context::{Context, Status, printable, say, shell_word};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> anyhow::Result<Status> {
    let (policy, path) = (Policy::load(&context.policy)?, std::path::absolute(&context.policy)?);
    let (files, note) = locate("lib/mqseal/activemq");
    let value = printable(&path.to_string_lossy())
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('"', "&quot;");
    let bean = format!(
        "<bean xmlns=\"http://www.springframework.org/schema/beans\" class=\"mqseal.activemq.MqsealPlugin\">\n  \
         <property name=\"policy\" value=\"{value}\"/>\n</bean>"
    );
    if context.json {
        say(
            json!({"bean": bean, "files": files.to_string_lossy(), "policy": path.to_string_lossy()}),
        )?;
        return Ok(Status::Fine);
    }
    say(format!("1. Copy the plugin into the broker's lib folder:{note}\n"))?;
    say(format!("cp {}/* \"$ACTIVEMQ_BASE/lib/\"", shell_word(&files)))?;
    say("\n2. Let the broker use the keys and the trail:\n")?;
    say(access(&policy, "activemq"))?;
    say("\n3. In activemq.xml, make this the first entry of <plugins>, ahead of authentication,")?;
    say(format!("   and restart the broker:\n\n{bean}\n"))?;
    say("Readers are the broker's authenticated users and groups, and need no new authority.\n")?;
    say(ROLLOUT)?;
    say(
        "Then let durable subscribers catch up, start the broker once with this in the bean, and remove it:",
    )?;
    say("  <property name=\"uninstall\" value=\"true\"/>")?;
    Ok(Status::Fine)
}
