//! Reading for a callback consumer, whose bell rings while the exit's own handle has an
//! unmarked message.

use std::time::Duration;

use libmqm_sys as mq;
use mqseal_mqi::{Hobj, Reason};

use super::reader::Token;
use super::seek::ORDERED;
use super::{Answer, Ask, Attempt, Out, Patience};
use crate::connection::Connection;

/// How long a bell rests after failing for a cause that will still be there at its next ring.
const REST: Duration = Duration::from_millis(500);

impl Connection {
    /// Checks a consumer that is being registered, and returns the handle for its bell.
    pub fn prepare_bell(&mut self, hobj: Hobj, ask: &Ask) -> Result<Hobj, Reason> {
        let mut reading = self.reading(hobj, ask)?;
        ask.check(reading.reader.propctl)?;
        reading.view.authorize(&reading.call()).map_err(|refusal| crate::reason(&refusal))?;
        reading.reader.unpark(reading.site.mqi);
        // A locked message would never ring.
        reading.unlock();
        Ok(reading.reader.own)
    }

    /// The consumer's next message, which need not be the one that rang.
    pub fn answer_bell(
        &mut self,
        hobj: Hobj,
        ask: &Ask,
        rang: Token,
        out: &mut Out<'_>,
    ) -> Result<Answer, Reason> {
        let mut ask = *ask;
        if ask.has(mq::MQGMO_BROWSE_NEXT) {
            ask.gmo.Options &= !mq::MQGMO_BROWSE_FIRST;
        }
        let result = self.read(hobj, &ask, out, Patience::None, false);
        let reading = self.reading(hobj, &ask)?;
        let (mqi, reader) = (reading.site.mqi, reading.reader);
        match result {
            Ok(Attempt::Answered(answer)) => {
                // A message that was out of turn may be next now.
                if ask.has(ORDERED) {
                    reader.unpark(mqi);
                }
                Ok(answer)
            }
            Ok(Attempt::Arm(..)) => Err(mq::MQRC_UNEXPECTED_ERROR),
            // Any other consumer has marked the message, or lost it to another reader.
            Err(mq::MQRC_NO_MSG_AVAILABLE) if ask.browses() || ask.has(ORDERED) => {
                reader.mark(mqi, reading.view, rang);
                reader.parked = true;
                Err(mq::MQRC_NO_MSG_AVAILABLE)
            }
            Err(reason) => {
                if reason != mq::MQRC_NO_MSG_AVAILABLE && !std::mem::take(&mut reader.got_past) {
                    std::thread::sleep(REST);
                }
                Err(reason)
            }
        }
    }
}
