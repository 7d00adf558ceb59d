//! The user and password in a JAAS entry, such as `PlainLoginModule required username="me" password="secret";`.

use std::collections::BTreeMap;

use freshet_core::{Error, FromOption, Result, Secret};
use regex::Regex;

pub(super) struct Login(pub (String, Secret));

impl FromOption for Login {
    fn from_option(text: &str) -> Result<Self> {
        let setting = Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#);
        let (setting, escape) =
            setting.and_then(|setting| Ok((setting, Regex::new(r"\\(.)")?))).expect("valid patterns");
        let mut settings: BTreeMap<_, _> = setting
            .captures_iter(text)
            .map(|found| found.extract())
            .map(|(_, [name, value])| (name, escape.replace_all(value, "$1").into_owned()))
            .collect();
        match (settings.remove("username"), settings.remove("password")) {
            (Some(user), Some(password)) if settings.is_empty() => Ok(Self((user, Secret::new(password)))),
            _ => Err(Error::user("it must give a username and a password, and nothing else").with_hint(
                r#"write it as 'org.apache.kafka.common.security.plain.PlainLoginModule required username="..." password="...";'"#,
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries() {
        let cases = [
            (r#"a.Module required username="me" password="p=\"q;\\";"#, Some(r#"me p="q;\"#)),
            ("a.Module required\n password = 'x username=y' username=me;", Some("me x username=y")),
            (r#"a.Module required username="me";"#, None),
            (r#"a.Module required username="me" password="p" tokenauth=true;"#, None),
        ];
        for (entry, expected) in cases {
            let login = Login::from_option(entry)
                .map(|Login((user, password))| format!("{user} {}", password.expose()));
            assert_eq!(login.ok().as_deref(), expected, "{entry}");
        }
    }
}
