//! A job as its author gave it.

use std::collections::{BTreeMap, BTreeSet};

use freshet_core::{Error, Settings};

use crate::{report, syntax};

#[derive(Clone, Default)]
pub struct Script {
    /// The file's name, for messages.
    pub name: String,
    pub sql: String,
    /// The values of `${name}`.
    pub variables: BTreeMap<String, String>,
    /// Defaults, which `SET` overrides and `RESET` restores.
    pub settings: Settings,
}

impl Script {
    /// Every `${name}` outside comments.
    pub fn variable_names(&self) -> BTreeSet<String> {
        syntax::variable_names(&self.sql)
    }

    /// The error with its line, a mark under the place and its hint. Secrets in the quoted lines are masked.
    pub fn render(&self, error: &Error) -> String {
        report::render(self, error)
    }
}
