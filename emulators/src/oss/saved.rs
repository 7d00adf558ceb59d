//! The buckets as one file, which a clean stop writes and the next start reads.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::{fs, io};

use super::bucket::Bucket;

const FILE: &str = "buckets";
const HEADER: &[u8] = b"freshet-emulator oss 1\n";

/// Gives no buckets if the folder is new.
pub(super) fn load(folder: &Path) -> io::Result<HashMap<String, Bucket>> {
    fs::create_dir_all(folder)?;
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashMap::new()),
        read => read?,
    };
    let buckets = bytes.strip_prefix(HEADER).and_then(|body| postcard::from_bytes(body).ok());
    buckets.ok_or_else(|| io::Error::other(format!("'{FILE}' is damaged or of another version; delete it")))
}

pub(super) fn save(folder: &Path, buckets: &HashMap<String, Bucket>) -> io::Result<()> {
    let staged = folder.join(FILE).with_extension("staged");
    let mut file = fs::File::create(&staged)?;
    file.write_all(&postcard::to_extend(buckets, HEADER.to_vec()).map_err(io::Error::other)?)?;
    file.sync_all()?;
    fs::rename(staged, folder.join(FILE))
}

/// Headers as pairs of name and value.
pub(super) mod headers {
    use http::{HeaderMap, HeaderName, HeaderValue};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(headers: &HeaderMap, to: S) -> Result<S::Ok, S::Error> {
        let pairs: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        pairs.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<HeaderMap, D::Error> {
        let parse =
            |(name, value): (&str, &[u8])| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?));
        let pairs = Vec::deserialize(from)?.into_iter();
        pairs.map(parse).collect::<http::Result<_>>().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Config, Emulator};

    #[test]
    fn objects_outlast_a_stop_and_a_damaged_file_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let start = |buckets| {
            Emulator::start(Config { data_dir: Some(folder.path().into()), ..Config::new(buckets) })
        };
        let oss = start(&["old"]).unwrap();
        oss.put("old", "key", "content");
        oss.stop().unwrap();

        let oss = start(&["old", "new"]).unwrap();
        assert_eq!((oss.get("old", "key").unwrap(), oss.keys("new").len()), (b"content".to_vec(), 0));
        std::fs::write(folder.path().join(super::FILE), super::HEADER).unwrap();
        assert!(start(&["old"]).err().unwrap().to_string().contains("damaged"));
    }
}
