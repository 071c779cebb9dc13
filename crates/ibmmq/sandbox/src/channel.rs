//! A channel between two queue managers. Both ends call their exits, as MQ's do.

use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::routing::{self, DeadLetter, Destination};
use mqseal_mqformat::{Chain, Shape, defaults, field, format};
use mqseal_mqi::{Reason, Target};

use crate::{Client, Login, QueueManager, Received};

/// Where a receiving end puts what it cannot deliver.
pub const DEAD_LETTER_QUEUE: &str = "SYSTEM.DEAD.LETTER.QUEUE";

/// A sender and a receiver.
pub struct Channel<'a> {
    /// The sending end. Its transmission queue has the name of the receiving one.
    pub from: &'a QueueManager,
    /// The receiving end.
    pub to: &'a QueueManager,
    /// The receiver's MCAUSER.
    pub user: &'a str,
    /// PUTAUT(CTX): each message is put with the authority of the user in its MQMD.
    pub put_as_sender: bool,
}

impl Channel<'_> {
    /// Moves every message that waits, and returns the bytes of each as they crossed.
    pub fn run(&self) -> Result<Vec<Vec<u8>>, Reason> {
        let sender = self.from.connect(&Login::channel("mqm"))?;
        let receiver = self.to.connect(&Login::channel(self.user))?;
        let waiting =
            sender.open(&mut Target::queue(&self.to.config().name), mq::MQOO_INPUT_SHARED)?;
        let options = mq::MQGMO_SYNCPOINT | mq::MQGMO_PROPERTIES_FORCE_MQRFH2;
        let mut crossed = Vec::new();
        loop {
            let message = match sender.receive(
                waiting,
                defaults::MD,
                MQGMO { Options: options, ..defaults::GMO },
            ) {
                Err(mq::MQRC_NO_MSG_AVAILABLE) => return Ok(crossed),
                message => message?,
            };
            if let Err(reason) = self.deliver(&receiver, &message) {
                return sender.back_out().and(Err(reason));
            }
            sender.commit()?;
            crossed.push(message.data);
        }
    }

    fn deliver(&self, receiver: &Client, message: &Received) -> Result<(), Reason> {
        let header = Chain::new(message.shape(), &message.data).next().ok_or(mq::MQRC_XQH_ERROR)?;
        let destination = Destination::read(&header, &message.data).ok_or(mq::MQRC_XQH_ERROR)?;
        let md = routing::embedded_descriptor(&header, &message.data).ok_or(mq::MQRC_XQH_ERROR)?;
        let (mut md, data) = (MQMD { Version: 2, ..md }, &message.data[header.range.end..]);
        let data = &data[routing::absorb_mde(&mut md, data)..];

        let mut target = Target::queue(&destination.queue);
        target.queue_manager.clone_from(&destination.queue_manager);
        target.alternate_user = field::text(&md.UserIdentifier);
        let authority = if self.put_as_sender { mq::MQOO_ALTERNATE_USER_AUTHORITY } else { 0 };
        let Err(reason) = put(receiver, target, authority, md, data) else { return Ok(()) };

        let own = Shape::new(format::DLH, mq::MQENC_NATIVE, self.to.config().ccsid);
        let letter = DeadLetter {
            reason,
            destination,
            application_type: mq::MQAT_UNIX,
            ..DeadLetter::default()
        };
        let data = [&letter.build(own, Shape::of(&md)), data].concat();
        own.apply(&mut md);
        put(receiver, Target::queue(DEAD_LETTER_QUEUE), 0, md, &data)
    }
}

fn put(
    to: &Client,
    mut target: Target,
    options: i32,
    mut md: MQMD,
    data: &[u8],
) -> Result<(), Reason> {
    let hobj = to.open(&mut target, options | mq::MQOO_OUTPUT | mq::MQOO_SET_ALL_CONTEXT)?;
    let mut pmo = MQPMO { Version: 2, Options: mq::MQPMO_SET_ALL_CONTEXT, ..defaults::PMO };
    let status = to.put(hobj, &mut md, &mut pmo, data);
    to.close(hobj, 0).and(status.check())
}
