//! The order in which files were written, which a change log must be read in.
//!
//! Modification times alone will not do: they are coarse, and a restore writes an old file anew. So the part
//! files of one run, Freshet's or Flink's, stay together and go by their numbers, from the time of the oldest.

use std::collections::HashMap;

use freshet_storage::FileInfo;

use crate::folder::split;
use crate::part_name::PartName;

const UUID_LENGTH: usize = 36;

pub fn as_written(mut files: Vec<FileInfo>) -> Vec<FileInfo> {
    let mut began_ms = HashMap::new();
    for (file, run) in files.iter().filter_map(|file| Some((file, run_of(&file.path)?))) {
        let began = began_ms.entry(run).or_insert(file.modified_ms);
        *began = file.modified_ms.min(*began);
    }
    files.sort_by_cached_key(|file| match run_of(&file.path) {
        Some(run) => (began_ms[&run], natural(split(&file.path).1), natural(&file.path)),
        None => (file.modified_ms, natural(&file.path), Vec::new()),
    });
    files
}

fn run_of(path: &str) -> Option<String> {
    let flinks = || {
        let uuid =
            split(path).1.trim_start_matches("compacted-").strip_prefix("part-")?.get(..UUID_LENGTH)?;
        uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12]).then(|| uuid.to_owned())
    };
    PartName::parse(path).map(|name| name.attempt.run.to_string()).or_else(flinks)
}

/// A key under which `9` comes before `10`: each number is preceded by its length.
fn natural(text: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(text.len() * 2);
    for run in text.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len() - zeros).unwrap_or(u8::MAX)]);
        }
        key.extend(&run[zeros..]);
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_sort_by_time_but_a_run_by_its_numbers() {
        let written = [
            ("z.json", 1),
            ("log-9.json", 2),
            ("log-10.json", 2),
            ("b/part-00000000000000ff-0-0-1-0-9", 9),
            ("a/part-00000000000000ff-0-0-1-0-10", 3),
            ("a/part-00000000000000ff-0-0-2-0-0", 4),
            ("a/part-00000000000000ff-0-0-10-0-0", 3),
            ("part-0000000000000001-0-0-1-0-0", 10),
            ("part-0f8fad5b-d9cb-469f-a165-70867728950e-0-2", 12),
            ("part-0f8fad5b-d9cb-469f-a165-70867728950e-0-11", 11),
        ];
        let file = |(path, modified_ms): (&str, _)| FileInfo {
            path: path.into(),
            size: 1,
            modified_ms,
            version: None,
        };
        let mut shuffled = written.map(file).to_vec();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        assert_eq!(as_written(shuffled), written.map(file));
    }
}
