//! Finds a model's files in a folder or on the Hugging Face Hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use fuel_tensor::nn::VarBuilder;
use fuel_tensor::{DType, Device};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;

/// The files of one model. Those on the hub are downloaded when first asked for, and then come
/// from the cache that all Hugging Face tools share, without a request.
pub struct ModelFiles {
    name: String,
    source: Source,
}

enum Source {
    Folder(PathBuf),
    Hub(HFRepositorySync<RepoTypeModel>),
}

impl ModelFiles {
    /// Opens the folder `name` if there is one, and otherwise the hub's model of that name.
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let source = if path.is_dir() {
            Source::Folder(path.to_owned())
        } else if path.exists() {
            bail!("{name} is a file: give the folder that holds the model's config.json");
        } else if is_hub_name(name) {
            let (owner, model) = hf_hub::split_id(name);
            Source::Hub(HFClientSync::new()?.model(owner, model))
        } else {
            bail!("there is no folder `{name}`, and a hub name has the form `owner/model`");
        };
        Ok(Self { name: name.to_owned(), source })
    }

    /// The path of `file`, or `None` if the model has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.source {
            Source::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            Source::Hub(repository) => match fetch(repository, file) {
                Ok(path) => Ok(Some(path)),
                Err(HFError::EntryNotFound { .. }) => Ok(None),
                Err(
                    HFError::RepoNotFound { .. }
                    | HFError::AuthRequired { .. }
                    | HFError::Forbidden { .. },
                ) => bail!(
                    "`{}` is neither a folder nor a model that the hub gives access to: check the \
                     name, or set HF_TOKEN if the model is private or gated",
                    self.name
                ),
                Err(error) => {
                    // Each layer of the HTTP client repeats the one below it.
                    let error = anyhow::Error::new(error);
                    Err(anyhow!("cannot download {file} from the hub: {}", error.root_cause()))
                }
            },
        }
    }

    /// The path of a file that the model must have.
    pub fn path(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("{} has no {file}", self.name))
    }

    /// What `config.json` says.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.path("config.json")?)
    }

    /// The weights in `model.safetensors`, read as `dtype`.
    pub fn weights(&self, dtype: DType, device: &Device) -> Result<VarBuilder<'static>> {
        let path = self.path("model.safetensors")?;
        // SAFETY: the file must not change while it is mapped. The hub's cache never rewrites a
        // file, and a model's folder is not written to while the model runs.
        #[expect(unsafe_code, reason = "mapping reads only the table rows that a text uses")]
        let weights = unsafe { VarBuilder::from_mmaped_safetensors(&[&path], dtype, device) };
        weights.with_context(|| damaged(&path))
    }
}

/// Parses a model's JSON file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&bytes).with_context(|| damaged(path))
}

/// What to say of a model's file that does not parse.
pub fn damaged(path: &Path) -> String {
    format!("{} is damaged or in an unsupported format", path.display())
}

fn is_hub_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.splitn(2, '/').all(is_word)
}

fn fetch(repository: &HFRepositorySync<RepoTypeModel>, file: &str) -> Result<PathBuf, HFError> {
    let request = || repository.download_file().filename(file);
    match request().local_files_only(true).send() {
        Err(HFError::LocalEntryNotFound { .. }) => {
            request().progress(DownloadBar::new(file)).send()
        }
        cached => cached,
    }
}

struct DownloadBar(ProgressBar);

impl DownloadBar {
    fn new(file: &str) -> Self {
        let style =
            ProgressStyle::with_template("downloading {msg} {wide_bar} {bytes}/{total_bytes}")
                .expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
        Self(bar.with_finish(ProgressFinish::AndClear))
    }
}

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                self.0.set_position(files.iter().map(|file| file.bytes_completed).sum());
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
