//! Carries gRPC calls as HTTP/2 would: each direction of a call is a stream that keeps its order or breaks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use freshet_proto::transport::{Line, Transport};
use futures::stream;
use http::response::Parts;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{mpsc, oneshot};
use tonic::Status;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use super::host::{self, COUNT, Host};
use super::weather::Mishap;
use super::{Event, Millis, after, note, now};

/// A connection that is silent for this long is closed.
const KEEP_ALIVE: Millis = 10_000;

#[derive(Clone, Copy, Default)]
struct Link {
    cut_until: Millis,
    refused_until: Millis,
    /// A stream breaks if this has changed since it was opened.
    resets: u32,
}

thread_local! {
    static LINKS: [[Cell<Link>; COUNT]; COUNT] = Default::default();
    static STREAM_COUNT: Cell<u64> = const { Cell::new(0) };
    /// By number, the streams whose senders have just gone.
    static ABANDONED: RefCell<BTreeMap<u64, Event>> = RefCell::default();
}

fn link(a: Host, b: Host) -> Link {
    LINKS.with(|all| all[a.0][b.0].get())
}

fn change_link(a: Host, b: Host, change: impl Fn(Link) -> Link) {
    LINKS.with(|all| [&all[a.0][b.0], &all[b.0][a.0]].into_iter().for_each(|link| link.update(&change)));
}

pub fn cut(a: Host, b: Host, length: Millis) {
    change_link(a, b, |link| Link { cut_until: link.cut_until.max(now() + length), ..link });
}

/// Unlike a cut, this is noticed at once: whatever is sent breaks its stream.
pub fn refuse(a: Host, b: Host, length: Millis) {
    change_link(a, b, |link| Link { refused_until: link.refused_until.max(now() + length), ..link });
}

pub fn mend() {
    let mend = |link: Link| Link { resets: link.resets, ..Link::default() };
    LINKS.with(|all| all.iter().flatten().for_each(|link| link.update(mend)));
}

/// How much longer the two cannot reach each other.
pub fn cut_for(a: Host, b: Host) -> Millis {
    link(a, b).cut_until.saturating_sub(now())
}

/// Breaks the streams between two hosts. Each end learns of it only when something is next sent its way.
pub fn reset(a: Host, b: Host) {
    change_link(a, b, |link| Link { resets: link.resets + 1, ..link });
}

pub fn transport() -> Transport {
    Transport::default().with_network(|address| {
        let server = Host::at(address);
        Line::new(service_fn(move |request| call(server, request)))
    })
}

fn broken() -> Status {
    Status::unavailable("the connection broke")
}

async fn call(server: Host, request: Request<Body>) -> Result<Response<Body>, Status> {
    let (client, (head, body)) = (host::current(), request.into_parts());
    let method: Arc<str> = head.uri.path().rsplit('/').next().unwrap_or_default().into();
    let (mut up, request_body) = Stream::open(client, server, method.clone());
    let (mut down, response_body) = Stream::open(server, client, method);
    let (answer, answered) = oneshot::channel();
    down.answer = Some(answer);
    let serve = async move {
        let Some(routes) = server.routes() else { return };
        let Ok(response) = routes.oneshot(Request::from_parts(head, request_body)).await;
        let (head, body) = response.into_parts();
        let answer = down.answer.take();
        down.deliver(move || _ = answer.map(|answer| answer.send(head)));
        down.carry(body).await;
    };
    up.deliver(move || server.spawn(serve));
    tokio::spawn(up.carry(body));
    Ok(Response::from_parts(answered.await.map_err(|_| broken())?, response_body))
}

/// The sending end of one direction of a call.
struct Stream {
    number: u64,
    from: Host,
    to: Host,
    method: Arc<str>,
    resets: u32,
    last_arrival: Millis,
    /// Carries a response's head.
    answer: Option<oneshot::Sender<Parts>>,
    /// Carries `None` for the end. It is gone once the stream has broken.
    frames: Option<mpsc::UnboundedSender<Option<Frame<Bytes>>>>,
}

impl Stream {
    fn open(from: Host, to: Host, method: Arc<str>) -> (Self, Body) {
        let (frames, mut arrivals) = mpsc::unbounded_channel();
        let mut has_ended = false;
        let arrivals = stream::poll_fn(move |context| {
            if has_ended {
                return None.into();
            }
            let next = arrivals.poll_recv(context).map(|arrival| arrival.ok_or_else(broken).transpose());
            has_ended = matches!(next, std::task::Poll::Ready(None | Some(Err(_))));
            next
        });
        let (number, resets) = (STREAM_COUNT.replace(STREAM_COUNT.get() + 1), link(from, to).resets);
        (
            Self { number, from, to, method, resets, last_arrival: 0, answer: None, frames: Some(frames) },
            Body::new(StreamBody::new(arrivals)),
        )
    }

    async fn carry(mut self, mut body: Body) {
        while let Some(frames) = self.frames.clone().filter(|frames| !frames.is_closed()) {
            let Ok(frame) = body.frame().await.transpose() else { return };
            let is_end = frame.is_none();
            // TCP repeats nothing, and rows rely on that. Directives and reports must not need it.
            let repeat = frame.as_ref().and_then(Frame::data_ref).cloned();
            let repeat = repeat.filter(|_| &*self.method == "Session" && Mishap::RepeatedMessage.strikes());
            let (to, method) = (self.to, self.method.clone());
            self.deliver(move || {
                note!("{method} reaches {to}");
                _ = frames.send(frame);
                _ = repeat.map(|data| frames.send(Some(Frame::data(data))));
            });
            if is_end {
                return;
            }
        }
    }

    /// Has something arrive behind all that was sent before. If the stream breaks instead, it is dropped.
    fn deliver(&mut self, arrive: impl FnOnce() + 'static) {
        let is_broken = cut_for(self.from, self.to) > KEEP_ALIVE
            || link(self.from, self.to).refused_until > now()
            || link(self.from, self.to).resets != self.resets
            || Mishap::BrokenStream.strikes();
        self.last_arrival = arrival(self.from, self.to, self.last_arrival);
        let (delay, frames) = (self.last_arrival - now(), self.frames.take_if(|_| is_broken));
        let arrives = self.frames.is_some();
        after(delay, move || if arrives { arrive() } else { drop(frames) });
    }
}

fn arrival(from: Host, to: Host, behind: Millis) -> Millis {
    behind.max(now() + cut_for(from, to).min(KEEP_ALIVE) + Mishap::SlowMessage.latency())
}

/// The other end learns that this one is gone only when the network lets it. A runtime drops its tasks in an order
/// that no seed decides, so their streams are closed afterwards, by number.
impl Drop for Stream {
    fn drop(&mut self) {
        let (from, to, behind) = (self.from, self.to, self.last_arrival);
        let ends = (self.answer.take(), self.frames.take());
        let close = move || after(arrival(from, to, behind) - now(), || drop(ends));
        ABANDONED.with_borrow_mut(|all| all.insert(self.number, Box::new(close)));
        after(0, || _ = ABANDONED.with_borrow_mut(BTreeMap::pop_first).map(|(_, close)| close()));
    }
}
