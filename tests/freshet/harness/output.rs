//! Reads a job's output as any other program would.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// Every file under a folder, hidden ones too.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The rows in a folder's visible json files, or those left once its debezium-json changes are applied.
pub fn json_rows(folder: &Path) -> Vec<Value> {
    let mut counts = HashMap::<Value, i64>::new();
    let is_visible = |file: &PathBuf| !file.file_name().unwrap().to_str().unwrap().starts_with(['.', '_']);
    for file in files_in(folder).into_iter().filter(is_visible) {
        for line in fs::read_to_string(file).unwrap().lines() {
            let mut row: Value = serde_json::from_str(line).unwrap();
            match row["op"].as_str() {
                Some("c") => *counts.entry(row["after"].take()).or_default() += 1,
                Some("d") => *counts.entry(row["before"].take()).or_default() -= 1,
                _ => *counts.entry(row).or_default() += 1,
            }
        }
    }
    assert!(counts.values().all(|&count| count >= 0), "a row was retracted but never written");
    let mut rows: Vec<_> = counts.into_iter().flat_map(|(row, count)| vec![row; count as usize]).collect();
    rows.sort_by_cached_key(Value::to_string);
    rows
}
