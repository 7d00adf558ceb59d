//! The dashboard's files, which are in the binary and hold no data, and the limits that a browser is asked to keep.

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/app.js", SCRIPT, include_str!("assets/app.js")),
    ("/chart.js", SCRIPT, include_str!("assets/chart.js")),
    ("/cluster.js", SCRIPT, include_str!("assets/cluster.js")),
    ("/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/format.js", SCRIPT, include_str!("assets/format.js")),
    ("/graph.js", SCRIPT, include_str!("assets/graph.js")),
    ("/job.js", SCRIPT, include_str!("assets/job.js")),
    ("/operators.js", SCRIPT, include_str!("assets/operators.js")),
    ("/parts.js", SCRIPT, include_str!("assets/parts.js")),
];

const HEADERS: [(&str, &str); 5] = [
    // With Trusted Types and no policy, the browser refuses to make markup of any string.
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub fn routes() -> Router {
    let add = |routes: Router, (path, kind, text)| routes.route(path, get(([(CONTENT_TYPE, kind)], text)));
    FILES.into_iter().fold(Router::new(), add)
}

pub async fn confine(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
