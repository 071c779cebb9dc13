//! The places that a put has to do with, besides the one that it is made to.

use libmqm_sys as mq;
use mqseal_interceptor::Snapshot;
use mqseal_mqformat::routing::Destination;
use mqseal_mqformat::{Chain, Kind, Shape, format};
use mqseal_mqi::{Reason, Target};

use crate::connection::Site;
use crate::cover::{Cover, Place};
use crate::stored::Parts;

#[derive(Default)]
pub(crate) struct Route {
    /// Where the message is going, which the caller must be allowed.
    pub onward: Vec<Cover>,
    /// Where it could not be delivered.
    pub failed: Vec<Cover>,
}

impl Route {
    /// Reads the leading MQXQH and MQDLH, and what the connection knows of backout queues.
    pub fn of(
        snapshot: &Snapshot,
        site: &Site,
        (place, cover): (&Place, &Cover),
        message: &Parts<'_>,
    ) -> Result<Self, Reason> {
        let (mut route, policy, manager) = (Self::default(), snapshot.policy(), &site.manager);
        let mut is_dead = false;
        for header in Chain::new(message.shape, &message.data).take_while(|it| it.kind.is_routing())
        {
            let Some(named) = Destination::read(&header, &message.data) else { continue };
            let target =
                Target { queue_manager: named.queue_manager, ..Target::queue(&named.queue) };
            let named = Place::probe_or_name(site.mqi, manager, &target, Place::for_output(0))?;
            crate::blind::admit(snapshot, &named)?;
            is_dead |= header.kind == Kind::Dlh;
            let list = if is_dead { &mut route.failed } else { &mut route.onward };
            list.push(named.cover(policy, manager));
        }
        if let Some(source) = site.backout_source(place) {
            let destination = cover.destination.clone();
            route.failed.push(Cover { destination, ..source.cover(policy, manager) });
        }
        Ok(route)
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
