//! Reading an option that is one of a few words.

use freshet_core::{Options, Result, choose};

/// The first of `choices` is the default.
pub(crate) fn choice<T: Clone>(options: &Options, key: &str, choices: &[(&str, T)]) -> Result<T> {
    choose(&options.get_or(key, choices[0].0.to_owned())?, choices).map_err(|error| options.blame(key, error))
}
