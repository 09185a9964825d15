//! Suggestions for a tensor name that is not there.

use crate::Error;

const MAX_SUGGESTIONS: usize = 3;

/// The error for a missing `name`, with the `known` names that are most like it.
pub(crate) fn missing_tensor(name: &str, known: impl IntoIterator<Item = String>) -> Error {
    // A prefix too many or too few is the commonest mistake, and can be many edits away.
    let extends =
        |long: &str, short: &str| long.strip_suffix(short).is_some_and(|p| p.ends_with('.'));
    let distance = |other: &str| match extends(other, name) || extends(name, other) {
        true => 0,
        false => strsim::damerau_levenshtein(name, other),
    };
    let mut ranked: Vec<_> = known.into_iter().map(|other| (distance(&other), other)).collect();
    ranked.sort_unstable();
    let nearest: Vec<_> =
        ranked.iter().take(MAX_SUGGESTIONS).map(|(_, other)| format!("`{other}`")).collect();
    Error::Argument(match nearest.is_empty() {
        true => format!("there is no tensor `{name}`, nor any other"),
        false => format!("there is no tensor `{name}`; nearest: {}", nearest.join(", ")),
    })
}
