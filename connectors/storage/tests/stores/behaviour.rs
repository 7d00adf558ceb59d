//! What every store must do. Each case has a folder of its own, and "another process" is a store opened anew.

use bytes::Bytes;
use freshet_core::Blame;
use freshet_storage::{Prepared, StagedFile, Store};
use futures::TryStreamExt;
use futures::future::try_join_all;

use crate::{Pairs, assert_fails, noise, open, paths};

const MIB: usize = 1 << 20;
const NAMES: [&str; 7] =
    [" lead", "100%", "a b+c.csv", "a%20b", "q?x=1&y#z", "x=<'1'>;/数据 文件", "~$@:,(1)"];

pub async fn suite(root: &str, settings: &Pairs) {
    let at = |path: &str| open(&format!("{root}/{path}"), settings);
    files_are_written_read_and_deleted(&at("plain")).await;
    any_name_works(&at("名 字+%")).await;
    folders_are_listed_skipped_and_deleted(&at("tree"), &at("tree/a/1")).await;
    ranges_are_read(&at("ranges")).await;
    a_closed_file_is_committed_once(&at("closed"), &at("closed")).await;
    an_open_file_is_committed_as_of_its_checkpoint(&at("open"), &at("open")).await;
    a_file_grows_across_checkpoints(&at("growing")).await;
    leftovers_are_swept(&at("swept")).await;
}

async fn files_are_written_read_and_deleted(store: &Store) {
    assert_eq!(store.stat("a/b").await.unwrap(), None);
    assert_fails(store.read("a/b").await, Blame::User, &["plain/a/b", "does not exist"]);
    for content in ["first", "", "the third"] {
        store.write("a/b", content.into()).await.unwrap();
        assert_eq!(store.read("a/b").await.unwrap(), content);
        assert_eq!(store.stat("a/b").await.unwrap().unwrap().size, content.len() as u64);
    }
    assert_eq!(store.stat("a").await.unwrap(), None);
    for (path, exists) in [("", true), ("a", true), ("a/b", true), ("a/c", false), ("b", false)] {
        assert_eq!(store.exists(path).await.unwrap(), exists, "{path}");
    }
    for _ in 0..2 {
        store.delete("a/b").await.unwrap();
        assert_eq!(paths(store, "", |_| true).await, [""; 0]);
    }
    for path in ["../out", "/out", "a//b"] {
        assert_fails(store.write(path, "".into()).await, Blame::User, &["'.' or '..'"]);
    }
}

async fn any_name_works(store: &Store) {
    for name in NAMES {
        store.write(&format!("written/{name}"), name.into()).await.unwrap();
        let file = staged(store, &format!("staged/{name}"), name.into()).await;
        store.commit(&file.close().await.unwrap()).await.unwrap();
        staged(store, &format!("left/{name}"), name.into()).await.close().await.unwrap();
    }
    for folder in ["written", "staged"] {
        assert_eq!(paths(store, folder, |_| true).await, NAMES.map(|name| format!("{folder}/{name}")));
        for file in store.list(folder, |_| true).try_collect::<Vec<_>>().await.unwrap() {
            assert_eq!(store.read_range(&file, 0..u64::MAX).await.unwrap(), file.path[folder.len() + 1..]);
        }
    }
    let is_left = |path: &str| path.strip_prefix("left/").is_some_and(|name| NAMES.contains(&name));
    assert_eq!(store.sweep("", is_left).await.unwrap(), NAMES.len());
    store.delete_all("").await.unwrap();
    assert_eq!(paths(store, "", |_| true).await, [""; 0]);
}

async fn folders_are_listed_skipped_and_deleted(store: &Store, one_file: &Store) {
    let all = [".hidden", "a/1", "a/b/2", "a/c/3", "ab/4", "z"];
    try_join_all(all.map(|path| store.write(path, path.into()))).await.unwrap();
    assert_eq!(paths(store, "", |_| true).await, all);
    assert_eq!(paths(store, "", |folder| folder != "a").await, [".hidden", "ab/4", "z"]);
    assert_eq!(paths(store, "a", |folder| folder == "a/c").await, ["a/1", "a/c/3"]);
    assert_eq!(paths(store, "z", |_| false).await, ["z"]);
    assert_eq!(paths(store, "missing", |_| true).await, [""; 0]);

    let files: Vec<_> = one_file.list("", |_| true).try_collect().await.unwrap();
    let [file] = &files[..] else { panic!("{files:?}") };
    assert_eq!((file.path.as_str(), file.size), ("", 3));
    assert!((1_000_000_000_000..10_000_000_000_000).contains(&file.modified_ms), "{file:?}");
    assert_eq!(one_file.read_range(file, 1..3).await.unwrap(), "/1");

    for _ in 0..2 {
        store.delete_all("a").await.unwrap();
        assert_eq!(paths(store, "", |_| true).await, [".hidden", "ab/4", "z"]);
    }
}

async fn ranges_are_read(store: &Store) {
    let content = noise(9 * MIB + 5);
    store.write("file", content.clone()).await.unwrap();
    let file = store.stat("file").await.unwrap().unwrap();
    for (start, end) in
        [(0, 0), (0, 1), (7, 5 * MIB), (0, 20 * MIB), (9 * MIB, 10 * MIB), (10 * MIB, 11 * MIB)]
    {
        let expected = content.slice(start.min(content.len())..end.min(content.len()));
        let range = start as u64..end as u64;
        assert!(store.read_range(&file, range.clone()).await.unwrap() == expected, "{range:?}");
        let blocks: Vec<_> = store.blocks(&file, range.clone()).try_collect().await.unwrap();
        assert!(blocks.concat() == expected && !blocks.contains(&Bytes::new()), "{range:?}");
    }
    store.write("file", "short".into()).await.unwrap();
    let blocks = store.blocks(&file, 0..file.size).try_collect::<Vec<_>>();
    assert_fails(blocks.await, Blame::User, &["ranges/file", "changed"]);
}

async fn a_closed_file_is_committed_once(store: &Store, other_process: &Store) {
    for size in [0, 1, 8 * MIB, 17 * MIB] {
        let path = format!("{size}/file");
        let prepared = stored(staged(store, &path, noise(size)).await.close().await.unwrap());
        assert_eq!(paths(store, &size.to_string(), |_| true).await, [""; 0]);
        try_join_all([other_process.commit(&prepared), store.commit(&prepared)]).await.unwrap();
        store.commit(&prepared).await.unwrap();
        store.discard(&prepared).await.unwrap();
        assert!(store.read(&path).await.unwrap() == noise(size), "{size}");
    }
    assert_eq!(store.sweep("", |_| true).await.unwrap(), 0);
}

async fn an_open_file_is_committed_as_of_its_checkpoint(store: &Store, other_process: &Store) {
    for size in [1, 6 * MIB, 8 * MIB + 1] {
        let path = size.to_string();
        let mut stale = staged(store, &path, noise(size)).await;
        let prepared = stored(stale.checkpoint().await.unwrap());
        stale.append(noise(100)).await.unwrap();
        stale.checkpoint().await.unwrap();
        stale.append(noise(9 * MIB)).await.unwrap();
        let later = stale.checkpoint().await.unwrap();

        other_process.commit(&prepared).await.unwrap();
        assert!(stale.append(noise(100)).await.is_err() || stale.close().await.is_err());
        assert_fails(store.commit(&later).await, Blame::User, &["different file"]);
        other_process.commit(&prepared).await.unwrap();
        assert!(store.read(&path).await.unwrap() == noise(size), "{size}");
    }
    assert_eq!(store.sweep("", |_| true).await.unwrap(), 0);
}

async fn a_file_grows_across_checkpoints(store: &Store) {
    let pieces = [10, 0, 70_000, 3, 200_000, 5 * MIB, 1].map(noise);
    let (mut file, mut checkpoints) = (store.stage("file").unwrap(), Vec::new());
    for piece in &pieces {
        file.append(piece.clone()).await.unwrap();
        checkpoints.push(file.checkpoint().await.unwrap());
    }
    store.commit(&file.close().await.unwrap()).await.unwrap();
    // As a restore from an old savepoint would.
    store.commit(&checkpoints[2]).await.unwrap();
    assert!(store.read("file").await.unwrap() == pieces.concat());
}

async fn leftovers_are_swept(store: &Store) {
    let mut prepared = Vec::new();
    for path in ["a/old", "a/b/old", "a/new", "ab/old", "discarded"] {
        prepared.push(staged(store, path, path.into()).await.close().await.unwrap());
    }
    let mut unwanted = staged(store, "unwanted", "x".into()).await;
    unwanted.checkpoint().await.unwrap();
    unwanted.discard().await.unwrap();
    store.discard(&prepared[4]).await.unwrap();

    assert_eq!(store.sweep("a", |path| path.ends_with("old")).await.unwrap(), 2);
    assert_fails(store.commit(&prepared[0]).await, Blame::User, &["swept/a/old", "cannot be committed"]);
    try_join_all(prepared[2..4].iter().map(|file| store.commit(file))).await.unwrap();
    assert_eq!(paths(store, "", |_| true).await, ["a/new", "ab/old"]);
    assert_eq!(store.sweep("", |_| true).await.unwrap(), 0);
}

pub async fn staged(store: &Store, path: &str, content: Bytes) -> StagedFile {
    let mut file = store.stage(path).unwrap();
    file.append(content).await.unwrap();
    file
}

fn stored(prepared: Prepared) -> Prepared {
    serde_json::from_str(&serde_json::to_string(&prepared).unwrap()).unwrap()
}
