//! Creating, naming, saving and loading weights.

use fuel_tensor::nn::{self, Init, VarBuilder, VarMap, init};
use fuel_tensor::{DType, Device, Result, Tensor};
use tempfile::NamedTempFile;

use crate::hooked::{assert_says, private_cpu};
use crate::{CPU, assert_close, values};

fn two_layers(outputs: usize, device: &Device) -> Result<VarMap> {
    let weights = VarMap::new();
    let root = VarBuilder::from_varmap(&weights, DType::F32, device);
    nn::linear(3, outputs, root.pp("second"))?;
    nn::linear(2, 3, root.pp("first"))?;
    Ok(weights)
}

fn all_values(weights: &VarMap) -> Vec<Vec<f64>> {
    weights.all_vars().iter().map(|var| values(var)).collect()
}

#[test]
fn each_init_has_its_mean_and_deviation() -> Result<()> {
    let device = private_cpu();
    device.set_seed(0)?;
    let by_outputs = Init::Kaiming {
        dist: init::NormalOrUniform::Normal,
        fan: init::FanInOut::FanOut,
        non_linearity: init::NonLinearity::Linear,
    };
    for (init, mean, deviation) in [
        (Init::Const(0.5), 0.5, 0.),
        (Init::Randn { mean: 1., stdev: 0.1 }, 1., 0.1),
        (Init::Uniform { lo: 0., up: 0.3 }, 0.15, 0.3 / 12f64.sqrt()),
        (init::DEFAULT_KAIMING_NORMAL, 0., 0.1),
        (init::DEFAULT_KAIMING_UNIFORM, 0., 0.1),
        (by_outputs, 0., 0.025),
    ] {
        let var = init.var((400, 50, 4), DType::F64, &device)?;
        let spread = (var.as_tensor() - mean)?.sqr()?.mean_all()?.sqrt()?;
        assert_close(
            &[values(&var.mean_all()?), values(&spread)].concat(),
            &[mean, deviation],
            1e-3,
        );
        assert_eq!(init.var((3, 0), DType::BF16, &device)?.dims(), [3, 0]);
    }
    assert_says(Init::Randn { mean: 0., stdev: -1. }.var(2, DType::F32, &device), &["builders.rs"]);
    Ok(())
}

#[test]
fn a_name_gives_one_weight_and_weights_come_in_the_order_of_their_names() -> Result<()> {
    let weights = two_layers(4, CPU)?;
    let counts: Vec<_> = weights.all_vars().iter().map(|var| var.elem_count()).collect();
    assert_eq!(counts, [3, 6, 4, 12]);

    let first = VarBuilder::from_varmap(&weights, DType::F32, CPU).pp("first");
    assert_eq!(first.get(3, "bias")?.id(), weights.named_vars()["first.bias"].id());
    assert_eq!(first.get_unchecked("weight")?.dims(), [3, 2]);
    assert!(first.contains_tensor("bias") && !first.contains_tensor("scale"));
    assert_says(first.get(4, "bias"), &["`first.bias` has shape [3], not [4]"]);
    assert_says(first.clone().set_device(private_cpu()).get(3, "bias"), &["devices differ"]);

    let renamed = first.rename_f(|name| name.replace("first.beta", "second.bias"));
    assert_eq!(renamed.get(4, "beta")?.id(), weights.named_vars()["second.bias"].id());
    assert_eq!(weights.all_vars().len(), 4);
    Ok(())
}

#[test]
fn loading_and_setting_change_every_weight_or_none() -> Result<()> {
    let (saved, file) = (two_layers(4, CPU)?, NamedTempFile::new()?);
    saved.save(&file)?;
    let mut elsewhere = two_layers(4, &private_cpu())?;
    assert_ne!(all_values(&elsewhere), all_values(&saved));
    elsewhere.load(&file)?;
    assert_eq!(all_values(&elsewhere), all_values(&saved));

    let mut other = two_layers(5, CPU)?;
    let (before, bias) = (all_values(&other), Tensor::new([1f64, 2., 3.], CPU)?);
    assert_says(other.load(&file), &["`second.bias` has shape [4], not [5]"]);
    let misspelt = [("first.bias", &bias), ("frist.bias", &bias)];
    assert_says(other.set(misspelt.into_iter()), &["nearest: `first.bias`"]);
    assert_eq!(all_values(&other), before);
    other.set_one("first.bias", &bias)?;
    assert_eq!(all_values(&other)[0], [1., 2., 3.]);

    assert_says(VarMap::new().load(&file), &["build the model first"]);
    Ok(())
}
