//! Replies and refusals, in the service's XML.

use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};

pub(super) type Reply = Response<Vec<Bytes>>;
pub(super) type Outcome<T = Reply> = Result<T, Refusal>;

/// An HTTP status, the service's error code and a message.
pub(super) struct Refusal(pub u16, pub &'static str, pub &'static str);

impl From<Refusal> for Reply {
    fn from(Refusal(code, name, message): Refusal) -> Self {
        let fields = [leaf("Code", name), leaf("Message", message), leaf("RequestId", "emulator")];
        status(code, xml("Error", fields))
    }
}

pub(super) fn empty() -> Reply {
    Response::default()
}

pub(super) fn xml(root: &str, children: impl IntoIterator<Item = String>) -> Reply {
    let text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", node(root, children));
    header("content-type", "application/xml", Response::new(vec![text.into()]))
}

pub(super) fn status(code: u16, mut reply: Reply) -> Reply {
    *reply.status_mut() = StatusCode::from_u16(code).expect("a status of our own");
    reply
}

pub(super) fn header(name: &'static str, value: impl Display, mut reply: Reply) -> Reply {
    reply.headers_mut().insert(name, HeaderValue::try_from(value.to_string()).expect("a value of our own"));
    reply
}

pub(super) fn node(name: &str, children: impl IntoIterator<Item = String>) -> String {
    format!("<{name}>{}</{name}>", children.into_iter().collect::<String>())
}

pub(super) fn leaf(name: &str, text: impl Display) -> String {
    node(name, [quick_xml::escape::escape(text.to_string()).into_owned()])
}
