//! Text that must never be shown.

use std::fmt;

/// A password or key. It has no `Display`, no `Serialize` and a blank `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text itself, for signing a request.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether the value of a setting, option or variable of this name should be kept out of sight.
    pub fn is_named_by(key: &str) -> bool {
        const MARKS: [&str; 10] = [
            "secret",
            "password",
            "token",
            "accesskey",
            "accessid",
            "apikey",
            "jaas",
            "credential",
            "userinfo",
            "keystorekey",
        ];
        let letters: String = key.chars().filter(char::is_ascii_alphabetic).collect();
        let letters = letters.to_ascii_lowercase();
        MARKS.iter().any(|mark| letters.contains(mark))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("******")
    }
}
