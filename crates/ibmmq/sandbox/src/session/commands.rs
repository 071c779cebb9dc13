//! The command server, which answers as soon as a command is put.

use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::pcf::{self, Parameter};
use mqseal_mqformat::{Shape, defaults, field};
use mqseal_mqi::Reason;

use super::open::resolve;
use super::put::{Storing, identifier};
use crate::store::{Message, State};
use crate::{Queue, QueueKind};

/// MQRCCF_CFH_TYPE_ERROR, MQRCCF_CFH_COMMAND_ERROR and MQRCCF_PARM_COUNT_TOO_SMALL.
const TYPE_ERROR: Reason = 3001;
const COMMAND_ERROR: Reason = 3007;
const TOO_FEW_PARAMETERS: Reason = 3019;

/// The definition of an object that every queue manager is made with.
pub(super) fn default_object(name: &str) -> Option<Queue> {
    match name {
        pcf::COMMAND_QUEUE => Some(Queue::local(name)),
        pcf::MODEL_QUEUE => Some(Queue::of(name, QueueKind::Model)),
        _ => None,
    }
}

/// Answers a message for `queue` if it is a command, and says whether it was.
pub(super) fn serve(storing: &mut Storing<'_, '_>, queue: &str, request: &Message) -> bool {
    let (md, config) = (&request.md, storing.config);
    let is_served = queue == pcf::COMMAND_QUEUE && !config.command_server_stopped;
    if !is_served || Shape::of(md).format != pcf::SHAPE.format {
        return false;
    }
    let Some(command) = pcf::Message::read(Shape::of(md), &request.data) else { return false };
    let (reason, parameters) = match queue_names(storing.store, &command) {
        Ok(names) => (0, vec![(pcf::Q_NAMES, Parameter::Names(names))]),
        Err(reason) => (reason, Vec::new()),
    };
    let response =
        pcf::Message { kind: pcf::RESPONSE, is_last: true, reason, parameters, ..command };
    let mut reply = MQMD {
        MsgType: mq::MQMT_REPLY,
        MsgId: identifier(config, 4, storing.store.changes),
        CorrelId: if md.Report & mq::MQRO_PASS_CORREL_ID == 0 { md.MsgId } else { md.CorrelId },
        Priority: md.Priority,
        Persistence: md.Persistence,
        ..defaults::MD
    };
    pcf::SHAPE.apply(&mut reply);
    let (queue, there) = (field::text(&md.ReplyToQ), field::text(&md.ReplyToQMgr));
    if let Ok(route) = resolve(storing.store, &config.name, &queue, &there, 0) {
        let _ = storing.send(&route, &Arc::new(Message::new(reply, Vec::new(), response.build())));
    }
    true
}

/// Inquire Queue Names.
fn queue_names(state: &State, command: &pcf::Message) -> Result<Vec<String>, Reason> {
    let pattern = match command.parameter(mq::MQCA_Q_NAME) {
        _ if command.kind != pcf::COMMAND => return Err(TYPE_ERROR),
        _ if command.command != pcf::INQUIRE_Q_NAMES => return Err(COMMAND_ERROR),
        Some(Parameter::Text(pattern)) => pattern,
        _ => return Err(TOO_FEW_PARAMETERS),
    };
    let is_wanted = |queue: &&Queue| {
        let kind = match queue.kind {
            QueueKind::Local => mq::MQQT_LOCAL,
            QueueKind::Alias(_) => mq::MQQT_ALIAS,
            QueueKind::Model => mq::MQQT_MODEL,
            QueueKind::Remote { .. } => mq::MQQT_REMOTE,
            QueueKind::Topic(_) => return false,
        };
        let name = &queue.name;
        pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
            && command
                .parameter(mq::MQIA_Q_TYPE)
                .is_none_or(|asked| [kind, mq::MQQT_ALL].map(Parameter::Number).contains(asked))
    };
    let queues = state.queues.values().map(|queue| &queue.definition);
    Ok(queues.filter(is_wanted).map(|queue| queue.name.clone()).collect())
}
