//! Wrong, missing and temporary keys.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

use freshet_core::Blame;
use freshet_emulators::oss::{Config, Operation};
use freshet_test_support::jindo_library;
use futures::TryStreamExt;
use futures::future::try_join_all;
use opendal::raw::Timestamp;

use crate::{Pairs, assert_fails, behaviour, emulator, open, with};

pub async fn wrong_settings_are_named(scheme: &str, settings: Pairs, id: &'static str, secret: &'static str) {
    let cases = [
        ("bucket", Some((id, "hunter2")), id),
        ("bucket", Some((secret, "hunter2")), secret),
        ("nowhere", None, "no bucket 'nowhere'"),
    ];
    for (bucket, change, phrase) in cases {
        let store = open(&format!("{scheme}://{bucket}/dir"), &with(settings.clone(), change.as_slice()));
        let errors = [
            assert_fails(store.stat("file").await, Blame::User, &[phrase]),
            assert_fails(store.list("", |_| true).try_next().await, Blame::User, &[phrase]),
            assert_fails(store.write("file", "".into()).await, Blame::User, &[phrase]),
            assert_fails(store.stage("file").unwrap().close().await, Blame::User, &[phrase]),
        ];
        assert!(!errors.concat().contains("hunter2"), "{errors:?}");
    }
}

#[tokio::test]
async fn wrong_oss_settings_fail_at_once() {
    let oss = emulator();
    wrong_settings_are_named("oss", oss.settings(), "fs.oss.accessKeyId", "fs.oss.accessKeySecret").await;
    assert_eq!(oss.count(Operation::Put), 3);
    let store = open("oss://bucket", &with(oss.settings(), &[("fs.oss.region", "cn-beijing")]));
    assert_fails(store.read("file").await, Blame::User, &["'fs.oss.region'"]);
}

#[tokio::test]
async fn a_temporary_key_is_refreshed_once_for_all_stores_before_it_expires() {
    let oss = emulator();
    let keys = [("expiring", 60), ("fresh", 3_600)].map(|(id, seconds)| {
        oss.add_temporary_key(id, "secret", "token");
        let expiry = Timestamp::now() + std::time::Duration::from_secs(seconds);
        let fields = r#""AccessKeySecret":"secret","SecurityToken":"token""#;
        ("200 OK", format!(r#"{{"AccessKeyId":"{id}",{fields},"Expiration":"{expiry}"}}"#))
    });
    let (address, requests) = serve(keys.into());
    let settings =
        vec![("fs.oss.endpoint", oss.endpoint()), ("fs.oss.credentials.uri", format!("http://{address}"))];
    let write = async |name: usize| open("oss://bucket", &settings).write(&name.to_string(), "".into()).await;
    write(0).await.unwrap();
    oss.revoke_key("expiring");
    try_join_all((1..20).map(write)).await.unwrap();
    assert_eq!((oss.keys("bucket").len(), requests.try_iter().count()), (20, 2));
}

/// The real service is addressed by virtual host. The test runs itself again with the emulator as its proxy, so
/// that no name needs resolving, and with its key in the environment.
#[tokio::test]
async fn oss_behaves_by_virtual_host_with_a_key_from_the_environment() {
    const MARK: &str = "FRESHET_TEST_IS_BEHIND_PROXY";
    if env::var_os(MARK).is_some() {
        let settings = vec![("fs.oss.endpoint", "http://oss-cn-hangzhou.invalid".into())];
        return behaviour::suite("oss://bucket", &settings).await;
    }
    let (oss, key) = (emulator(), Config::new(&[]));
    let output = Command::new(env::current_exe().unwrap())
        .arg("oss_behaves_by_virtual_host")
        .env_clear()
        .envs([(MARK, "1"), ("HTTP_PROXY", &oss.endpoint())])
        .envs([("OSS_ACCESS_KEY_ID", key.access_key_id), ("OSS_ACCESS_KEY_SECRET", key.access_key_secret)])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert!(oss.count(Operation::Complete) > 0);
}

#[tokio::test]
async fn oss_hdfs_never_falls_back_to_plain_oss() {
    let oss = emulator();
    oss.put("bucket", "file", "plain");
    let jindo = [
        ("fs.oss.jindo.buckets", "bucket"),
        ("fs.oss.jindo.endpoint", &oss.endpoint()),
        ("fs.oss.jindo.library", "/nowhere/libjindosdk_c.so"),
    ];
    let store = open("oss://bucket", &with(oss.settings(), &jindo));
    assert_fails(store.read("file").await, Blame::User, &["/nowhere/libjindosdk_c.so", "pyjindosdk"]);
    assert_eq!(oss.count(Operation::Get), 0);
}

/// What the service would answer is not known, so only the request and a refusal can be checked.
#[tokio::test]
async fn jindosdk_sends_signed_oss_hdfs_requests() {
    let Some(library) = jindo_library() else { return };
    let refusal = "<Error><Code>InvalidAccessKeyId</Code><Message>No key hunter2.</Message></Error>";
    let (address, requests) = serve(vec![("403 Forbidden", refusal.into())]);
    let settings = [
        ("fs.oss.jindo.buckets", "bucket"),
        ("fs.oss.jindo.endpoint", &format!("http://{address}")),
        ("fs.oss.jindo.accessKeyId", "hunter2"),
        ("fs.oss.jindo.accessKeySecret", "secret"),
        ("fs.oss.jindo.library", library.to_str().unwrap()),
        ("fs.oss.attempts.maximum", "0"),
    ];
    let store = open("oss://bucket", &with(Pairs::new(), &settings));
    let error = assert_fails(store.stat("file").await, Blame::User, &["'fs.oss.jindo.accessKeyId'"]);
    assert!(!error.contains("hunter2"), "{error}");
    let request = requests.recv().unwrap();
    assert!(
        request.starts_with("POST /bucket/?dfs") && request.contains("OSS4-HMAC-SHA256 Credential=hunter2/"),
        "{request}"
    );
}

/// Answers with each status and body in turn, and then with the last. Gives its address and the requests' heads.
fn serve(replies: Vec<(&'static str, String)>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (heads, received)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
    thread::spawn(move || {
        for (index, connection) in listener.incoming().enumerate() {
            let mut connection = BufReader::new(connection.unwrap());
            let lines = connection.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = heads.send(lines.collect::<Vec<_>>().join("\n"));
            let (status, body) = &replies[index.min(replies.len() - 1)];
            let reply = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            connection.get_mut().write_all(reply.as_bytes()).unwrap();
            let _ = connection.read_to_end(&mut Vec::new());
        }
    });
    (address, received)
}
