//! Leases on channels, for the tunnel workers of Alibaba's SDKs. Reading needs no lease.

use tablestore_client::proto;
use tablestore_client::tunnel::ChannelStatus;
use tablestore_client::{Error, Result, code};

use super::instance::{Instance, US_PER_SECOND};
use super::tunnel::{self, Tunnel};

const DEFAULT_TIMEOUT_S: i64 = 300;

pub(super) struct Worker {
    timeout_us: i64,
    last_seen_us: i64,
}

pub(super) fn connect(
    instance: &mut Instance,
    request: proto::ConnectRequest,
) -> Result<proto::ConnectResponse> {
    let (last_seen_us, config) = (instance.now_us, request.client_config.unwrap_or_default());
    let client_id = format!("{}-{last_seen_us:x}", config.client_tag());
    let worker = Worker {
        timeout_us: config.timeout.unwrap_or(DEFAULT_TIMEOUT_S).saturating_mul(US_PER_SECOND),
        last_seen_us,
    };
    tunnel::open(instance, &request.tunnel_id)?.0.workers.insert(client_id.clone(), worker);
    Ok(proto::ConnectResponse { client_id })
}

/// The caller gets every open channel that no live worker holds. Channels are not balanced.
pub(super) fn heartbeat(
    instance: &mut Instance,
    request: proto::HeartbeatRequest,
) -> Result<proto::HeartbeatResponse> {
    let now_us = instance.now_us;
    let (tunnel, table) = tunnel::open(instance, &request.tunnel_id)?;
    dismiss(tunnel, |_, worker| now_us - worker.last_seen_us > worker.timeout_us);
    let worker = tunnel.workers.get_mut(&request.client_id);
    worker
        .ok_or_else(|| Error::service(410, code::RESOURCE_GONE, "The client is not connected."))?
        .last_seen_us = now_us;

    for reported in &request.channels {
        let (_, channel) = tunnel.channel(&reported.channel_id)?;
        if channel.owner.as_ref() == Some(&request.client_id) && reported.version > channel.version {
            (channel.owner, channel.version) = (None, reported.version);
        }
    }
    let open: Vec<_> = tunnel
        .channels
        .keys()
        .copied()
        .filter(|&id| tunnel.status(id, table) == ChannelStatus::Open)
        .collect();
    let mut channels = vec![];
    for (id, channel) in tunnel.channels.iter_mut().filter(|(id, _)| open.binary_search(id).is_ok()) {
        channel.version = channel.version.saturating_add(channel.owner.is_none().into());
        if *channel.owner.get_or_insert_with(|| request.client_id.clone()) == request.client_id {
            let status = proto::ChannelStatus::Open.into();
            channels.push(proto::Channel {
                channel_id: id.name(),
                version: channel.version,
                status,
                detail: None,
            });
        }
    }
    Ok(proto::HeartbeatResponse { channels })
}

pub(super) fn shutdown(
    instance: &mut Instance,
    request: proto::ShutdownRequest,
) -> Result<proto::ShutdownResponse> {
    dismiss(tunnel::open(instance, &request.tunnel_id)?.0, |id, _| id == request.client_id);
    Ok(proto::ShutdownResponse {})
}

fn dismiss(tunnel: &mut Tunnel, is_gone: impl Fn(&str, &Worker) -> bool) {
    tunnel.workers.retain(|id, worker| !is_gone(id, worker));
    for channel in tunnel.channels.values_mut() {
        channel.owner.take_if(|owner| !tunnel.workers.contains_key(owner));
    }
}
