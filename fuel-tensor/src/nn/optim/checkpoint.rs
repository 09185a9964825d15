//! One file from which a run goes on as if it had never stopped.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{Optimizer, OptimizerState, state::Entry};
use crate::{
    Context, Device, Error, Result, Tensor, Var, bail, lazy::Call, nn::VarMap, safetensors::Reader,
};

/// The key of the manifest among a safetensors file's notes.
const MANIFEST: &str = "fuel.checkpoint";

/// Raised by any change to the file that an earlier Fuel would misread.
const VERSION: u32 = 1;

/// What the names of an optimizer's buffers start with.
const BUFFERS: &str = "optimizer/";

/// An optimizer that a [`Checkpoint`] can hold.
pub trait Resumable: Optimizer {
    /// Keeps one kind of optimizer from being given another's state.
    const NAME: &'static str;

    /// What it remembers of its variables.
    fn state(&self) -> &OptimizerState;

    /// [`state`](Self::state), to be restored.
    fn state_mut(&mut self) -> &mut OptimizerState;
}

/// A point in a run. Its file also has the weights, the optimizer's state and rate, and the random
/// streams of the weights' devices and of the CPU.
///
/// The file is safetensors with the weights under their own names, so any loader can take them.
///
/// ```
/// # use fuel_tensor::{DType, Device, nn::{self, AdamW, VarBuilder, VarMap, optim::Checkpoint}};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.safetensors");
/// let weights = VarMap::new();
/// let model = nn::linear(4, 2, VarBuilder::from_varmap(&weights, DType::F32, &Device::cpu()))?;
/// let mut optimizer = AdamW::new_lr(weights.all_vars(), 1e-3)?;
///
/// Checkpoint::at(500).save(&path, &weights, &optimizer)?;
/// assert_eq!(Checkpoint::restore(&path, &weights, &mut optimizer)?.step, 500);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The steps taken so far.
    pub step: u64,
    /// Whatever else the program needs to go on, such as the model's sizes.
    pub notes: BTreeMap<String, String>,
}

/// All that is not a tensor.
#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    checkpoint: Checkpoint,
    optimizer: String,
    /// As text, which keeps every bit.
    learning_rate: String,
    /// By the names of the optimizer's variables.
    variables: BTreeMap<String, Progress>,
    /// The seed and position of each of [`devices`].
    streams: Vec<(u64, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    steps: u64,
    buffers: usize,
}

impl Checkpoint {
    /// The point after `step` steps, with no notes.
    pub fn at(step: u64) -> Self {
        Self { step, ..Self::default() }
    }

    /// Writes the file, whole or not at all. Each variable of `optimizer` must be in `weights`.
    #[track_caller]
    pub fn save<O: Resumable>(
        &self,
        path: impl AsRef<Path>,
        weights: &VarMap,
        optimizer: &O,
    ) -> Result<()> {
        let (call, vars) = (Call::to("Checkpoint::save"), weights.named_vars());
        if let Some(name) = vars.keys().find(|name| name.starts_with(BUFFERS)) {
            let problem = format!("the weight `{name}` has a name that checkpoints reserve");
            return call.refuse(Error::Argument(problem));
        }
        let mut tensors: Vec<(String, &Tensor)> =
            vars.iter().map(|(name, var)| (name.clone(), var.as_tensor())).collect();
        let mut variables = BTreeMap::new();
        for (name, Entry { steps, buffers, .. }) in call.check(named(optimizer.state(), &vars))? {
            variables.insert(name.to_owned(), Progress { steps: *steps, buffers: buffers.len() });
            tensors.extend(buffers.iter().enumerate().map(|(at, t)| (buffer_name(name, at), t)));
        }
        let streams = devices(&vars).into_iter().map(|device| {
            let stream = device.runtime().random();
            Ok((stream.seed()?, stream.position()?))
        });
        let manifest = Manifest {
            version: VERSION,
            checkpoint: self.clone(),
            optimizer: O::NAME.to_owned(),
            learning_rate: optimizer.learning_rate().to_string(),
            variables,
            streams: call.check(streams.collect())?,
        };
        let manifest = call.check(serde_json::to_string(&manifest).map_err(Error::wrap))?;
        let tensors = tensors.iter().map(|(name, tensor)| (name.as_str(), *tensor));
        call.save(tensors, Some((MANIFEST, &manifest)), path.as_ref())
    }

    /// The step and notes of a file, without its tensors.
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let opened = open(path.as_ref()).map_err(|error| error.with_path(path));
        Ok(Call::to("Checkpoint::read").check(opened)?.1.checkpoint)
    }

    /// Puts `weights`, `optimizer` and the random streams back as they were saved. If the file is
    /// damaged, or is of another model or kind of optimizer, nothing changes.
    #[track_caller]
    pub fn restore<O: Resumable>(
        path: impl AsRef<Path>,
        weights: &VarMap,
        optimizer: &mut O,
    ) -> Result<Self> {
        let call = Call::to("Checkpoint::restore");
        let restored = restore(call, path.as_ref(), weights, optimizer);
        call.check(restored.map_err(|error| error.with_path(path)))
    }
}

fn open(path: &Path) -> Result<(Reader, Manifest)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    const DAMAGED: &str = "the checkpoint's manifest is damaged";

    let file = Reader::open(path)?;
    let json = file.note(MANIFEST).context("this is no checkpoint: load it with VarMap::load")?;
    let Versioned { version } = serde_json::from_str(json).context(DAMAGED)?;
    if version != VERSION {
        bail!("the checkpoint has format version {version}, and this Fuel reads version {VERSION}");
    }
    let manifest = serde_json::from_str(json).context(DAMAGED)?;
    Ok((file, manifest))
}

fn restore<O: Resumable>(
    call: Call,
    path: &Path,
    weights: &VarMap,
    optimizer: &mut O,
) -> Result<Checkpoint> {
    let ((file, manifest), vars) = (open(path)?, weights.named_vars());
    if manifest.optimizer != O::NAME {
        bail!("the checkpoint has the state of {}, not of {}", manifest.optimizer, O::NAME);
    }
    let learning_rate = manifest.learning_rate.parse::<f64>().context("the rate is damaged")?;
    let values = weights.read_from(call, &file)?;
    let is_unknown = |name: &String| !name.starts_with(BUFFERS) && !vars.contains_key(name);
    if let Some(name) = file.names().into_iter().find(is_unknown) {
        bail!("the checkpoint has the weight `{name}`, which the model lacks");
    }
    let mut state = OptimizerState::default();
    for (name, Entry { var, .. }) in named(optimizer.state(), &vars)? {
        let Progress { steps, buffers } = *(manifest.variables.get(name))
            .with_context(|| format!("the checkpoint's optimizer did not train `{name}`"))?;
        let buffers = (0..buffers).map(|at| file.load(call, &buffer_name(name, at), var.device()));
        let entry = Entry { var: var.clone(), steps, buffers: buffers.collect::<Result<_>>()? };
        state.entries.insert(var.id(), entry);
    }

    values.iter().try_for_each(|(var, value)| var.set(value))?;
    *optimizer.state_mut() = state;
    optimizer.set_learning_rate(learning_rate);
    for (device, (seed, position)) in devices(&vars).into_iter().zip(manifest.streams) {
        device.runtime().random().resume(seed, position);
    }
    Ok(manifest.checkpoint)
}

/// Each of an optimizer's entries, with the name of its variable.
fn named<'a>(
    state: &'a OptimizerState,
    vars: &'a BTreeMap<String, Var>,
) -> Result<Vec<(&'a str, &'a Entry)>> {
    let names: HashMap<_, _> = vars.iter().map(|(name, var)| (var.id(), name.as_str())).collect();
    let name = |(id, entry): (_, &'a Entry)| match names.get(id) {
        Some(name) => Ok((*name, entry)),
        None => Err(Error::Argument(format!(
            "the optimizer has a variable of shape {} that is not in the VarMap",
            entry.var.shape()
        ))),
    };
    state.entries.iter().map(name).collect()
}

fn buffer_name(weight: &str, index: usize) -> String {
    format!("{BUFFERS}{index}/{weight}")
}

/// The weights' devices and then the CPU, on which batches are often drawn, each once. Going by
/// place in this list, and not by name, lets a run go on on another device.
fn devices(vars: &BTreeMap<String, Var>) -> Vec<Device> {
    let mut devices = Vec::new();
    for device in vars.values().map(|var| var.device()).chain([&Device::Cpu]) {
        if !devices.contains(device) {
            devices.push(device.clone());
        }
    }
    devices
}
