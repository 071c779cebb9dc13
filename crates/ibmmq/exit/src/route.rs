//! The places that a put has to do with, besides the one that it is made to.

use libmqm_sys as mq;
use mqseal_interceptor::{Route, Snapshot};
use mqseal_mqformat::routing::Destination;
use mqseal_mqformat::{Chain, Kind, Shape, format};
use mqseal_mqi::{Reason, Target};

use crate::connection::{Object, QueueManager};
use crate::place::{Place, ResolvedRule};
use crate::stored::Parts;

/// A place that a message is going on to, or could not be delivered to.
pub(crate) struct Hop {
    pub resolved: ResolvedRule,
    pub is_undelivered: bool,
}

impl Hop {
    /// Reads the leading MQXQH and MQDLH, and what the connection knows of backout queues.
    pub fn all(
        snapshot: &Snapshot,
        qmgr: &QueueManager,
        object: &Object,
        message: &Parts<'_>,
    ) -> Result<Vec<Self>, Reason> {
        let (mut hops, policy, manager) = (Vec::new(), snapshot.policy(), &qmgr.name);
        let mut is_undelivered = false;
        for header in Chain::new(message.shape, &message.data).take_while(|it| it.kind.is_routing())
        {
            let Some(named) = Destination::read(&header, &message.data) else { continue };
            let target =
                Target { queue_manager: named.queue_manager, ..Target::queue(&named.queue) };
            let named = Place::probe_or_name(qmgr.mqi, manager, &target, Place::for_output(0))?;
            crate::blind::admit(snapshot, &named)?;
            is_undelivered |= header.kind == Kind::Dlh;
            hops.push(Self { resolved: named.resolve(policy, manager), is_undelivered });
        }
        if let Some(source) = qmgr.backout_source(&object.place) {
            let destination = object.resolved.destination.clone();
            let resolved = ResolvedRule { destination, ..source.resolve(policy, manager) };
            hops.push(Self { resolved, is_undelivered: true });
        }
        Ok(hops)
    }

    pub fn route(&self) -> Route<'_> {
        let route = if self.is_undelivered { Route::Undelivered } else { Route::Onward };
        route(&self.resolved.destination, self.resolved.rule.as_ref())
    }
}

/// Whether data starts with a routing header, for a put whose descriptor is costly to come by.
pub(crate) fn starts_with_routing_header(data: &[u8]) -> bool {
    const BIG_ENDIAN: i32 = 273;
    let layouts = [mq::MQENC_NATIVE, BIG_ENDIAN].map(|order| [(order, 1208), (order, 500)]);
    let mut shapes = [format::XQH, format::DLH, format::MDE].into_iter().flat_map(|name| {
        layouts.into_iter().flatten().map(move |(order, ccsid)| Shape::new(name, order, ccsid))
    });
    shapes.any(|shape| Chain::new(shape, data).next().is_some())
}
