//! Reads text however it was saved.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// The text in `path`, with `\n` for each line ending. The file is UTF-8, or what its byte-order
/// mark says, and must not be blank.
pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");

    // A model would take both characters in its stride, so a wrong encoding would pass unnoticed.
    let is_garbled = |line: &str| {
        line.contains('\0') || is_malformed && line.contains(char::REPLACEMENT_CHARACTER)
    };
    if let Some(index) = text.lines().position(is_garbled) {
        bail!(
            "line {} of {} has a NUL or bytes that are not UTF-8: save the file as UTF-8",
            index + 1,
            path.display()
        );
    }
    ensure!(!text.trim().is_empty(), "{} has no text", path.display());
    Ok(text)
}
