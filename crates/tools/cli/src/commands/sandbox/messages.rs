//! `mqseal sandbox put`, `get` and `browse`.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context as _, bail};
use base64::Engine;
use libmqm_sys::{self as mq, MQGMO};
use mqseal_mqformat::{Chain, MqProperty, Shape, codepage, defaults, field, format, properties};
use mqseal_mqi::Target;
use mqseal_property::{Property, Value};
use mqseal_sandbox::{Client, Login, Queue, Received};
use serde_json::json;

use super::{failure, manage, open};
use crate::context::{Context, Status, say};
use crate::values::properties_json;

#[derive(clap::Args)]
struct Where {
    /// The sandbox's folder
    dir: PathBuf,
    /// The queue's name
    queue: String,
    /// Connect as this user [default: the user who runs this]
    #[arg(long)]
    user: Option<String>,
}

#[derive(clap::Args)]
pub struct PutArgs {
    #[command(flatten)]
    place: Where,
    /// MQMD.Format
    #[arg(long, default_value = "MQSTR")]
    format: String,
    /// A number, true or false gets its type, and anything else or 'quoted' is text
    #[arg(long = "property", value_name = "K=V", value_parser = parse_property)]
    properties: Vec<MqProperty>,
}

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    place: Where,
    /// Only a message that matches
    #[arg(long)]
    selector: Option<String>,
    /// Write the data as MQGET gives it, with any headers that PROPCTL leaves
    #[arg(long)]
    raw: bool,
}

impl Where {
    fn connect(&self) -> anyhow::Result<Client> {
        let manager = open(&self.dir)?;
        manage::mend_link(&self.dir, &manager);
        if !Queue::is_valid_name(&self.queue) {
            bail!("{:?} is not a queue's name", self.queue);
        }
        let login = self.user.as_deref().map_or_else(Login::this_process, Login::client);
        manager.connect(&login).map_err(|reason| failure("MQCONN", reason))
    }
}

pub fn put(args: &PutArgs, context: &Context) -> anyhow::Result<Status> {
    if args.format.len() > 8 {
        bail!("a format has at most 8 characters, as MQSTR and MQHRF2 do");
    }
    let (client, mut body) = (args.place.connect()?, Vec::new());
    let limit = mqseal_sandbox::Config::default().max_length as u64 + 1;
    std::io::stdin().take(limit).read_to_end(&mut body).context("cannot read standard input")?;
    let mut md = defaults::MD;
    let mut shape = Shape::new(field::bytes(field::padded(&args.format)), mq::MQENC_NATIVE, 1208);
    // A header that a JMS program wrote is big-endian.
    if body.get(4..8).is_some_and(|version| matches!(version, [0, 0, 0, 1 | 2]))
        && shape.format != format::STRING
    {
        shape.encoding = 273;
    }
    shape.apply(&mut md);
    let md = client.send(Target::queue(&args.place.queue), md, &args.properties, &body);
    let id = hex::encode(md.map_err(|reason| failure("MQPUT", reason))?.MsgId);
    if context.json {
        say(json!({"message_id": id, "bytes": body.len()}))?;
    }
    Ok(Status::Fine)
}

pub fn get(args: &GetArgs, browses: bool, context: &Context) -> anyhow::Result<Status> {
    let client = args.place.connect()?;
    let mut target =
        Target::queue(&args.place.queue).selecting(args.selector.as_deref().unwrap_or(""));
    let (access, options) = match browses {
        true => (mq::MQOO_BROWSE, mq::MQGMO_BROWSE_FIRST),
        false => (mq::MQOO_INPUT_SHARED, mq::MQGMO_SYNCPOINT),
    };
    let hobj = client.open(&mut target, access).map_err(|reason| failure("MQOPEN", reason))?;
    let message = client.receive(hobj, defaults::MD, MQGMO { Options: options, ..defaults::GMO });
    let message = message.map_err(|reason| failure("MQGET", reason))?;
    let written = if context.json {
        say(describe(&message))
    } else {
        let start =
            if args.raw { 0 } else { Chain::new(message.shape(), &message.data).payload().offset };
        std::io::stdout().write_all(&message.data[start..]).and_then(|()| std::io::stdout().flush())
    };
    // A message that could not be written out goes back on the queue.
    let settled = if written.is_ok() { client.commit() } else { client.back_out() };
    written?;
    settled.map(|()| Status::Fine).map_err(|reason| failure("MQCMIT", reason))
}

fn describe(message: &Received) -> serde_json::Value {
    let payload = Chain::new(message.shape(), &message.data).payload();
    let (shape, body) = (payload.shape, &message.data[payload.offset..]);
    let all = properties::read(message.shape(), &message.data, &[]);
    json!({
        "message_id": hex::encode(message.md.MsgId),
        "format": shape.format_name(),
        "mqmd_format": message.shape().format_name(),
        "encoding": shape.encoding,
        "ccsid": shape.ccsid,
        "properties": properties_json(&all.into_iter().map(Property::from).collect::<Vec<_>>()),
        "body": codepage::decode(shape.ccsid, shape.is_big_endian(), body),
        "body_base64": base64::engine::general_purpose::STANDARD.encode(body),
    })
}

fn parse_property(text: &str) -> anyhow::Result<MqProperty> {
    let (name, text) = text.split_once('=').context("write it as name=value")?;
    let name = mqseal_mqformat::lookup::stored_name(name);
    if !properties::is_valid_name(name) {
        bail!("a name is made of letters, digits and _, after an optional folder and a dot");
    }
    let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    // An account number such as 007 is text, since a number would lose its zeros.
    let integer = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
    let is_decimal =
        text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
    let value = match (quoted, integer, text.parse(), text.parse()) {
        (Some(quoted), ..) => Value::Text(quoted.into()),
        (_, Some(number), ..) => i32::try_from(number).map_or(Value::I64(number), Value::I32),
        (_, _, Ok(truth), _) => Value::Bool(truth),
        (_, _, _, Ok(number)) if is_decimal => Value::F64(number),
        _ => Value::Text(text.into()),
    };
    Ok(MqProperty::new(name, value))
}
