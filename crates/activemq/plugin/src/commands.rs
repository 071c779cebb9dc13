//! The steps of `Commands.java` that need the socket or the session.

use mqseal_interceptor::{Channel, CommandSocket, Refusal, Resealed, Sent, Session, Snapshot};
use serde_json::{Map, Value, json};

use crate::failed;
use crate::protocol::{Field, Reply, Request, Status};
use crate::put::Sending;

/// Only one of Java's threads uses it.
#[derive(Default)]
pub(crate) struct Commands {
    socket: Option<CommandSocket>,
    channel: Option<Channel>,
}

impl Commands {
    /// It waits only while a command is connected.
    pub fn next(
        &mut self,
        snapshot: &Snapshot,
        request: &Request<'_>,
        reply: &mut Reply<'_>,
    ) -> Result<Status, Refusal> {
        let dir = &snapshot.policy().audit.dir;
        if !self.socket.as_ref().is_some_and(|socket| socket.is_in(dir)) {
            self.socket = None;
            let bound = CommandSocket::bind(dir, "activemq", request.or_empty(Field::BrokerName));
            self.socket =
                Some(bound.map_err(|why| failed(format_args!("{}: {why}", dir.display())))?);
        }
        let keys = || snapshot.keys().map_err(|why| why.cause);
        let channel = self.channel.take().or_else(|| self.socket.as_ref()?.accept(keys));
        let Some(mut channel) = channel else { return Ok(Status::Unchanged) };
        let Ok(Some(asked)) = channel.receive() else { return Ok(Status::Unchanged) };
        let text = |name| asked[name].as_str().unwrap_or_default();
        reply.add(Field::User, &channel.user);
        reply.add(Field::Command, text("command"));
        reply.add(Field::Destination, text("destination"));
        let ids = asked["ids"].as_array().into_iter().flatten().filter_map(Value::as_str);
        ids.for_each(|id| reply.add(Field::MessageId, id));
        self.channel = Some(channel);
        Ok(Status::Done)
    }

    /// The last line of an answer says which policy and keyring it was made under.
    pub fn answer(
        &mut self,
        snapshot: &Snapshot,
        request: &Request<'_>,
    ) -> Result<Status, Refusal> {
        let record = request.texts(Field::RecordName).zip(request.texts(Field::RecordValue));
        let record: Map<_, _> = record.map(|(name, value)| (name.into(), value.into())).collect();
        let mut line = json!({
            "destination": request.text(Field::Destination),
            "source": request.text(Field::Source),
            "id": request.text(Field::MessageId),
            "header": request.all(Field::Envelope).next().map(hex::encode),
            "time": request.text(Field::Time).and_then(|time| time.parse::<i64>().ok()),
            "outcome": request.text(Field::Outcome),
            "cause": request.text(Field::Cause),
            "record": record,
        });
        if line["outcome"] == "end" {
            line["policy"] = json!(snapshot.policy().digest);
            line["keyring"] = json!(snapshot.keys().ok().map(|keys| keys.digest()));
        }
        let sent = self.channel.as_mut().is_some_and(|channel| channel.send(&line).is_ok());
        if !sent {
            self.channel = None;
            return Err(failed("the command has gone"));
        }
        Ok(Status::Done)
    }
}

pub(crate) fn reseal(
    session: &Session,
    request: &Request<'_>,
    reply: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    let time = request.or_empty(Field::Time).parse().unwrap_or_default();
    let sent = Sent { user: request.or_empty(Field::User), time };
    match session.reseal(&mut Sending::new(request, reply), sent)? {
        Resealed::Unchanged => return Ok(Status::Unchanged),
        Resealed::Sealed(()) => {
            session.call().rule.into_iter().for_each(|rule| reply.add(Field::Rule, &rule.name))
        }
        Resealed::Envelope(envelope) => {
            reply.add(Field::Content, envelope);
            reply.flag(Field::IsRekeyed, true);
        }
    }
    Ok(Status::Done)
}
