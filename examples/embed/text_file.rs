//! Reads a file of one text a line.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Text;

/// The lines of `path` that are not blank. The file is UTF-8, or what its byte-order mark says.
pub fn read(path: &Path) -> Result<Vec<Text>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (content, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);

    let mut texts = Vec::new();
    for (number, line) in (1..).zip(content.lines().flat_map(|line| line.split('\r'))) {
        // The tokenizer drops both characters, so a wrong encoding would pass unnoticed.
        let is_garbled =
            line.contains('\0') || is_malformed && line.contains(char::REPLACEMENT_CHARACTER);
        ensure!(
            !is_garbled,
            "line {number} of {} has a NUL or bytes that are not UTF-8: save the file as UTF-8",
            path.display()
        );
        if !line.trim().is_empty() {
            texts.push(Text { number, content: line.to_owned() });
        }
    }
    ensure!(!texts.is_empty(), "{} has no text", path.display());
    Ok(texts)
}
