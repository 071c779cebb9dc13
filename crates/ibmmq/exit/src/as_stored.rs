//! How the command has the exit stand aside on its own connection, so that it gets and puts
//! messages as they are stored.
//!
//! It opens a name that no queue can have, and the exit answers in the queue manager's place. The
//! exit agrees only inside a program that has the master key, and so could open any message anyway.

use libmqm_sys as mq;
use mqseal_interceptor::Snapshot;
use mqseal_mqi::{Mqi, Reason, Target};

const NAME: &str = "mqseal: messages as stored";

/// Feedback codes of the applications' range, which MQ never gives as a reason.
const AGREED: Reason = mq::MQFB_APPL_FIRST + 1;
const OTHER_POLICY: Reason = mq::MQFB_APPL_FIRST + 2;

/// Why the exit still acts on a connection.
#[derive(Debug, PartialEq, Eq)]
pub enum Declined {
    /// There is no exit, or it is of the first release, or the connection is a client's.
    NoAnswer,
    /// It goes by another policy or other keys, or cannot read them.
    OtherPolicy,
}

/// Asks, as a program that goes by this policy and these keys.
pub fn ask(mqi: Mqi, snapshot: &Snapshot) -> Result<(), Declined> {
    let dynamic_name = claim(snapshot).unwrap_or_default();
    match mqi.open(&mut Target { dynamic_name, ..Target::queue(NAME) }, mq::MQOO_INQUIRE) {
        Err(AGREED) => Ok(()),
        Err(OTHER_POLICY) => Err(Declined::OtherPolicy),
        _ => Err(Declined::NoAnswer),
    }
}

/// Whether the exit agrees, and the reason to answer with. `None` for an ordinary open.
pub(crate) fn answer(
    snapshot: &Snapshot,
    target: &Target,
    environment: i32,
) -> Option<(bool, Reason)> {
    // A channel's process has the keys, and the program at its other end has not.
    (target.name == NAME && environment == mq::exits::MQXE_OTHER).then(|| {
        let agrees = claim(snapshot).is_some_and(|own| own == target.dynamic_name);
        (agrees, if agrees { AGREED } else { OTHER_POLICY })
    })
}

/// Names the process, the policy and the keyring. `None` without the master key.
fn claim(snapshot: &Snapshot) -> Option<String> {
    let (policy, keyring) = (&snapshot.policy().digest, snapshot.keys().ok()?.digest());
    Some(format!("{}.{policy:.16}.{keyring:.16}", std::process::id()))
}
