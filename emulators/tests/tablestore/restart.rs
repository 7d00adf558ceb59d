//! What `--data-dir` keeps over a restart.

use std::fs;
use std::path::Path;

use freshet_emulators::tablestore::{Config, Emulator, Faults};
use tablestore_client::tunnel::Tunnel;
use tablestore_client::{Client, Row};

use super::tunnels::drain;
use super::{change, integer};

const SEED: &str = r#"{"tables": [{"name": "t", "key": ["k INTEGER"], "tunnels": {"changes": "Stream"}, "rows": [{"k": 0}]}]}"#;

fn config(folder: &Path) -> Config {
    Config { seed: Some(folder.join("seed.json")), data_dir: Some(folder.join("data")), ..Config::default() }
}

async fn keys_in(tunnel: &Tunnel) -> Vec<i64> {
    let key = |row: &[u8]| integer(&Row::decode(row).unwrap(), "k").unwrap();
    let mut keys: Vec<_> = drain(tunnel).await.iter().map(|record| key(&record.row)).collect();
    keys.sort_unstable();
    keys
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tunnel_goes_on_where_it_was_though_rows_failed_and_the_last_entry_is_cut() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("seed.json"), SEED).unwrap();
    let mut unread = vec![0];
    for life in 1..5 {
        let faults = Faults { fail_rows: 0.3, ..Faults::default() };
        let config = Config { partitions: life as u16, faults, ..config(folder.path()) };
        let emulator = Emulator::start(config).unwrap();
        let retry = tablestore_client::RetryPolicy::fixed(Default::default(), 200);
        let client = Client::new(emulator.client_config()).unwrap().with_retry(retry);
        assert_eq!(keys_in(&client.tunnel("t", "changes").await.unwrap()).await, unread);

        unread = (life * 20..(life + 1) * 20).collect();
        super::write(&client, &unread.iter().map(|&key| change(key, Some(life))).collect::<Vec<_>>()).await;
        drop(emulator);
        let journal = folder.path().join("data/journal");
        fs::write(&journal, [fs::read(&journal).unwrap(), vec![100, 10]].concat()).unwrap();
    }
}

#[test]
fn a_bad_seed_can_be_corrected_and_a_foreign_journal_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let start = |file, text| {
        fs::write(folder.path().join(file), text).unwrap();
        Emulator::start(config(folder.path())).map_err(|error| error.to_string())
    };
    assert!(start("seed.json", "{").is_err());
    assert_eq!(start("seed.json", SEED).unwrap().partitions("t").unwrap(), 1);
    assert!(start("data/journal", "other").err().unwrap().contains("another version"));
}
