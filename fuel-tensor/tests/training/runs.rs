//! Whole runs of a small transformer.

use std::{fs, path::Path};

use fuel_tensor::nn::optim::{Checkpoint, Decay, Schedule, clip_grad_norm};
use fuel_tensor::nn::{AdamW, Optimizer, ParamsAdamW, SGD, VarBuilder, VarMap};
use fuel_tensor::{DType, Device, Result, Tensor, Var, safetensors};
use tempfile::{NamedTempFile, tempdir};

use crate::hooked::{assert_says, private_cpu};
use crate::transformer::{Config, Transformer};
use crate::{assert_close, from_pytorch, values};

const CONFIG: Config = Config { vocabulary: 32, context: 12, width: 16, heads: 2, layers: 2 };
const SCHEDULE: Schedule =
    Schedule { peak: 3e-3, warmup: 10, decay: Decay::Cosine { steps: 90, floor: 0. } };

struct Run {
    weights: VarMap,
    model: Transformer,
    optimizer: AdamW,
    /// Whether it has a schedule, clips its gradients, and decays only matrices.
    is_tuned: bool,
}

impl Run {
    fn new(config: Config, compute: DType, is_tuned: bool, device: &Device) -> Result<Self> {
        let weights = VarMap::stored_as(DType::F32);
        let model = Transformer::new(config, VarBuilder::from_varmap(&weights, compute, device))?;
        let params = ParamsAdamW { lr: SCHEDULE.peak, weight_decay: 0.1, ..Default::default() };
        let optimizer = AdamW::new(weights.all_vars(), params)?;
        let optimizer = optimizer.without_decay(|var| is_tuned && var.rank() < 2);
        Ok(Self { weights, model, optimizer, is_tuned })
    }

    fn tuned(device: &Device) -> Result<Self> {
        Self::new(CONFIG, DType::F32, true, device)
    }

    fn step(&mut self, number: u64, batch: &Tensor) -> Result<Tensor> {
        let loss = self.model.loss(batch)?;
        let mut grads = loss.backward()?;
        if self.is_tuned {
            self.optimizer.set_learning_rate(SCHEDULE.at(number));
            clip_grad_norm(&mut grads, 0.5)?;
        }
        self.optimizer.step_owned(grads).map(|()| loss)
    }

    fn random_step(&mut self, number: u64, device: &Device) -> Result<Tensor> {
        self.step(number, &Tensor::randint(0u32, 32, (4, 13), device)?)
    }

    fn save(&self, step: u64, path: &Path) -> Result<Vec<u8>> {
        Checkpoint::at(step).save(path, &self.weights, &self.optimizer)?;
        Ok(fs::read(path)?)
    }
}

/// Fuel's and PyTorch's losses over 100 steps from the same weights.
fn losses(compute: DType, name: &str) -> Result<[Vec<f64>; 2]> {
    let device = private_cpu();
    let (mut run, file) =
        (Run::new(CONFIG, compute, name == "tuned", &device)?, from_pytorch(&device)?);
    let names = run.weights.named_vars().into_keys();
    run.weights.set(names.map(|name| (name.clone(), &file[&name])))?;
    let step = |number| Ok(values(&run.step(number, &file["batches"].get(number as usize)?)?)[0]);
    let found = (0..100).map(step).collect::<Result<Vec<_>>>()?;
    assert!(run.weights.all_vars().iter().all(|var| var.dtype() == DType::F32));
    let expected = values(&file[&format!("losses.{name}")]);
    // For `--show-output`.
    let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0., f64::max);
    println!("{name} {compute}: {:.3} to {:.3}, off by at most {worst:.1e}", found[0], found[99]);
    Ok([found, expected])
}

#[test]
fn a_hundred_steps_track_pytorch() -> Result<()> {
    for name in ["plain", "tuned"] {
        let [found, expected] = losses(DType::F32, name)?;
        assert_close(&found, &expected, 1e-3);
    }
    Ok(())
}

#[test]
fn bf16_compute_trains_f32_weights() -> Result<()> {
    let [found, in_f32] = losses(DType::BF16, "plain")?;
    // The loss falls by about 1, and BF16 has 8 bits.
    assert_close(&found, &in_f32, 0.01);
    assert!((found[0] - in_f32[0]).abs() > 1e-6, "it computed in F32");
    Ok(())
}

#[test]
fn a_step_is_one_plan_and_the_third_needs_no_new_one() -> Result<()> {
    for (compute, is_tuned) in [(DType::F32, false), (DType::F32, true), (DType::BF16, true)] {
        let device = private_cpu();
        let mut run = Run::new(CONFIG, compute, is_tuned, &device)?;
        let mut after = Vec::new();
        for number in 0..6 {
            let loss = run.random_step(number, &device)?;
            let kernels = device.counters().kernels;
            assert!(loss.to_scalar::<f32>()? > 1.);
            assert_eq!(device.counters().kernels, kernels, "the loss was left pending");
            after.push(device.counters());
        }
        assert_eq!(
            after.iter().map(|counters| counters.plans).collect::<Vec<_>>(),
            [1, 2, 2, 2, 2, 2]
        );
        assert_eq!(
            (after[5].compiles, after[5].live_bytes),
            (after[1].compiles, after[1].live_bytes)
        );
    }
    Ok(())
}

#[test]
fn resuming_gives_the_same_bits() -> Result<()> {
    let (folder, device) = (tempdir()?, private_cpu());
    let [middle, end] = ["middle", "end"].map(|name| folder.path().join(name));
    // The last bytes are the tensors. The manifest has the CPU's stream, which other tests move.
    let tensors = |file: Vec<u8>| {
        file[8 + u64::from_le_bytes(file[..8].try_into().unwrap()) as usize..].to_vec()
    };
    let mut run = Run::tuned(&device)?;
    (0..12).try_for_each(|number| run.random_step(number, &device).map(drop))?;
    let unbroken = tensors(run.save(12, &end)?);

    device.set_seed(device.get_current_seed()?)?;
    let mut run = Run::tuned(&device)?;
    (0..5).try_for_each(|number| run.random_step(number, &device).map(drop))?;
    run.save(5, &middle)?;

    let device = private_cpu();
    let mut run = Run::tuned(&device)?;
    let Checkpoint { step, .. } = Checkpoint::restore(&middle, &run.weights, &mut run.optimizer)?;
    assert_eq!(run.optimizer.learning_rate(), SCHEDULE.at(4));
    (step..12).try_for_each(|number| run.random_step(number, &device).map(drop))?;
    assert!(tensors(run.save(12, &end)?) == unbroken);
    Ok(())
}

#[test]
fn a_checkpoint_has_notes_and_serves_as_a_file_of_weights() -> Result<()> {
    let (file, device) = (NamedTempFile::new()?, private_cpu());
    let (mut run, mut other) = (Run::tuned(&device)?, Run::tuned(&device)?);
    run.random_step(0, &device)?;
    let checkpoint = Checkpoint { step: 1, notes: [("text".into(), "a \"b\"\n".into())].into() };
    checkpoint.save(&file, &run.weights, &run.optimizer)?;
    assert_eq!(Checkpoint::read(&file)?, checkpoint);

    other.weights.load(&file)?;
    assert_eq!(values(&other.weights.all_vars()[0]), values(&run.weights.all_vars()[0]));
    assert_eq!(safetensors::load(&file, &device)?.len(), 3 * run.weights.all_vars().len());
    Ok(())
}

#[test]
fn a_checkpoint_that_does_not_fit_changes_nothing() -> Result<()> {
    let (folder, device) = (tempdir()?, private_cpu());
    let path = folder.path().join("run.safetensors");
    let bytes = Run::tuned(&device)?.save(3, &path)?;
    let refused = |config, cause: &str| {
        let mut run = Run::new(config, DType::F32, true, &device)?;
        let all =
            |run: &Run| run.weights.all_vars().iter().map(|var| values(var)).collect::<Vec<_>>();
        let before = all(&run);
        let restored = Checkpoint::restore(&path, &run.weights, &mut run.optimizer);
        assert_says(restored, &["run.safetensors", cause]);
        assert_eq!(all(&run), before);
        Result::<_>::Ok(run)
    };
    refused(Config { layers: 3, ..CONFIG }, "no tensor `blocks.2")?;
    refused(Config { layers: 1, ..CONFIG }, "which the model lacks")?;
    let run = refused(Config { context: 13, ..CONFIG }, "[12, 16], not [13, 16]")?;
    let mut sgd = SGD::new(run.weights.all_vars(), 0.1)?;
    assert_says(Checkpoint::restore(&path, &run.weights, &mut sgd), &["of AdamW, not of SGD"]);
    sgd.push(&Var::new(1f32, &device)?);
    assert_says(Checkpoint::at(0).save(&path, &run.weights, &sgd), &["not in the VarMap"]);

    fs::write(&path, &bytes[..bytes.len() - 1])?;
    refused(CONFIG, "truncated")?;
    let (mut newer, version) = (bytes.clone(), br#"version\":1"#);
    let at = bytes.windows(version.len()).position(|window| window == version).unwrap();
    newer[at + version.len() - 1] = b'9';
    fs::write(&path, newer)?;
    refused(CONFIG, "format version 9")?;
    run.weights.save(&path)?;
    refused(CONFIG, "no checkpoint").map(drop)
}
