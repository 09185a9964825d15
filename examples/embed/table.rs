//! Prints the cosine similarities of embedded texts.

use std::io::Write;

use anyhow::Result;
use fuel_tensor::{Device, Tensor};

use super::Text;

/// With more texts, a column for each no longer fits a terminal.
const MAX_COLUMNS: usize = 12;
/// Rows of similarities computed at once, so that a long file's square is never in memory.
const BLOCK_ROWS: usize = 256;
const EXCERPT_CHARS: usize = 48;

/// Writes every pair's similarity or, for many texts, each text's closest match.
pub fn write(
    out: &mut impl Write,
    texts: &[Text],
    vectors: &[Vec<f32>],
    device: &Device,
) -> Result<()> {
    let width = vectors.first().map_or(0, Vec::len);
    let vectors = Tensor::from_vec(vectors.concat(), (texts.len(), width), device)?;
    if texts.len() <= MAX_COLUMNS {
        write_all_pairs(out, texts, &vectors)
    } else {
        write_closest(out, texts, &vectors)
    }
}

fn write_all_pairs(out: &mut impl Write, texts: &[Text], vectors: &Tensor) -> Result<()> {
    let similarities = vectors.matmul(&vectors.t()?)?.to_vec2::<f32>()?;
    write!(out, "{:>3}", "#")?;
    for text in texts {
        write!(out, " {:>6}", text.number)?;
    }
    writeln!(out, "  text")?;
    for (text, row) in texts.iter().zip(similarities) {
        write!(out, "{:>3}", text.number)?;
        for similarity in row {
            write!(out, " {similarity:>6.3}")?;
        }
        writeln!(out, "  {}", excerpt(text))?;
    }
    Ok(())
}

fn write_closest(out: &mut impl Write, texts: &[Text], vectors: &Tensor) -> Result<()> {
    writeln!(out, "{:>7} {:>7} {:>10}  text", "#", "closest", "similarity")?;
    for start in (0..texts.len()).step_by(BLOCK_ROWS) {
        let block = vectors.narrow(0, start, BLOCK_ROWS.min(texts.len() - start))?;
        for (index, row) in (start..).zip(block.matmul(&vectors.t()?)?.to_vec2::<f32>()?) {
            let others = row.into_iter().enumerate().filter(|&(other, _)| other != index);
            let (closest, similarity) =
                others.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are several texts");
            let (text, closest) = (&texts[index], texts[closest].number);
            writeln!(out, "{:>7} {closest:>7} {similarity:>10.3}  {}", text.number, excerpt(text))?;
        }
    }
    Ok(())
}

/// The start of a text, on one line.
fn excerpt(text: &Text) -> String {
    let mut chars = text.content.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut excerpt: String = chars.by_ref().take(EXCERPT_CHARS).collect();
    if chars.next().is_some() {
        excerpt.push('…');
    }
    excerpt
}
