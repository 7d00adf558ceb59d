//! Finds what a misspelt name was meant to be.

const MAX_NAME_BYTES: usize = 256;

/// The candidate closest to `name`, if any is close enough to be a slip of the hand.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    // Comparing two texts takes the product of their lengths.
    let is_short = |text: &str| text.len() <= MAX_NAME_BYTES;
    let name = is_short(name).then(|| name.to_lowercase())?;
    let slips_allowed = (name.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| is_short(candidate.as_ref()))
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(slips, _)| *slips <= slips_allowed)
        .min_by_key(|(slips, _)| *slips)
        .map(|(_, candidate)| candidate)
}

/// A hint that names the [`nearest`] candidate.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    nearest(name, candidates).map(|candidate| format!("did you mean '{}'?", candidate.as_ref()))
}
