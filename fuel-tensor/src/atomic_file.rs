//! Writes a file whole or not at all.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
};

use crate::Result;

/// Has `fill` write a new file beside `path`, and renames that over `path`. So a failure or a kill
/// leaves the old file whole, and whatever has the old file open or mapped keeps its contents.
pub(crate) fn write(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        fill(&mut writer)?;
        Ok(writer.flush()?)
    };
    let written = match fs::metadata(path) {
        // A pipe or a device must be written to, not replaced.
        Ok(old) if !old.is_file() => {
            File::create(path).map_err(Into::into).and_then(|to| fill(&to))
        }
        Ok(old) => replace(path, Some(old.permissions()), fill),
        Err(_) => replace(path, None, fill),
    };
    written.map_err(|error| error.with_path(path))
}

fn replace(
    path: &Path,
    permissions: Option<fs::Permissions>,
    fill: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    // As with any write, a link keeps pointing at the file.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    // The library's own way to create it would leave the file to its owner alone.
    let new =
        tempfile::Builder::new().suffix(".part").make_in(folder, |at| File::create_new(at))?;
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}
