//! What the table cannot say of layers: their state, their draws, and the kernels that they take.

use std::{collections::HashMap, sync::Arc};

use fuel_tensor::{
    D, DType, Device, Module, Result, StreamTensor, StreamingBinOp, Tensor, Var,
    backend::CpuBackend,
    nn::{self, AttentionConfig, RNN, VarBuilder, kv_cache, ops},
    streaming::BinOp,
};

use crate::{compare::Tolerance, device, values};

fn waves(dims: &[usize], device: &Device) -> Result<Tensor> {
    let count: usize = dims.iter().product();
    Tensor::from_iter((0..count).map(|at| ((at + count) as f32 * 0.73).sin()), device)?
        .reshape(dims)
}

fn expect_close(actual: &Tensor, expected: &Tensor) -> Result<()> {
    assert_eq!(actual.dims(), expected.dims());
    Tolerance::of_values(DType::F32).check("values", &values(actual)?, &values(expected)?)
}

/// The kernels that computing `result` takes, and the most bytes that it adds.
fn cost(result: impl FnOnce(&Device) -> Result<Tensor>) -> Result<(usize, usize)> {
    // A CPU of its own, as the counters are the device's.
    let device = Device::custom(Arc::new(CpuBackend::new()));
    let result = result(&device)?;
    let before = device.counters();
    result.eval()?;
    let after = device.counters();
    Ok((after.kernels - before.kernels, after.peak_bytes - before.live_bytes))
}

#[test]
fn attention_is_one_kernel_that_stores_no_scores_and_copies_no_heads() -> Result<()> {
    const LEN: usize = 96;
    // The kernels beside attention's own only prepare the mask.
    let settings = [
        // KV heads, queries, causal, mask, kernels
        (8, LEN, false, None, 1),
        (2, LEN, false, None, 1),
        (2, 1, true, None, 1),
        (2, LEN, true, None, 3),
        (8, LEN, false, Some(DType::Bool), 2),
        (2, LEN, true, Some(DType::F32), 5),
    ];
    for (dtype, is_trained) in [(DType::F32, false), (DType::BF16, false), (DType::F32, true)] {
        for (kv_heads, queries, causal, mask, most) in settings {
            let (kernels, bytes) = cost(|device| {
                let stored = |dims: &[usize], dtype| {
                    let x = waves(dims, device)?.to_dtype(dtype)?;
                    x.eval()?;
                    if is_trained { Var::from_tensor(&x).map(Var::into_inner) } else { Ok(x) }
                };
                let (q, k) =
                    (stored(&[1, 8, queries, 4], dtype)?, stored(&[1, kv_heads, LEN, 4], dtype)?);
                let mask = mask.map(|dtype| stored(&[LEN], dtype)).transpose()?;
                let config = AttentionConfig { mask: mask.as_ref(), causal, ..Default::default() };
                nn::scaled_dot_product_attention(&q, &k, &stored(k.dims(), dtype)?, config)
            })?;
            let what = format!("{dtype} {is_trained} {kv_heads} {queries} {causal} {mask:?}");
            assert!(kernels <= most, "{what}: {kernels} kernels");
            let scores = 8 * queries * LEN * size_of::<f32>();
            assert!(queries == 1 || bytes < scores / 4, "{what}: {bytes} bytes");
        }
    }
    Ok(())
}

#[test]
fn a_convolution_takes_its_norm_and_activation_as_an_epilogue() -> Result<()> {
    let (kernels, _) = cost(|device| {
        let vector = || waves(&[4], device);
        let conv =
            nn::Conv2d::new(waves(&[4, 3, 3, 3], device)?, Some(vector()?), Default::default());
        let norm = nn::BatchNorm::new(4, vector()?, vector()?, vector()?, vector()?, 2.)?;
        waves(&[2, 3, 8, 8], device)?.apply(&conv)?.apply_t(&norm, false)?.relu()
    })?;
    assert_eq!(kernels, 2, "one for the norm's four scales, and one for the rest");
    Ok(())
}

#[test]
fn a_convolution_absorbs_a_batch_norm() -> Result<()> {
    let vector = |shift: f64| waves(&[4], device())? + shift;
    let norm = nn::BatchNorm::new(4, vector(0.)?, vector(2.)?, vector(1.)?, vector(-1.)?, 0.1)?;
    let x = waves(&[2, 3, 4, 4], device())?;
    for bias in [None, Some(vector(0.5)?)] {
        let conv = nn::Conv2d::new(waves(&[4, 3, 2, 2], device())?, bias, Default::default());
        expect_close(&x.apply(&conv.absorb_bn(&norm)?)?, &x.apply(&conv)?.apply_t(&norm, false)?)?;
    }
    Ok(())
}

#[test]
fn layers_load_pytorchs_names_and_shapes() -> Result<()> {
    let shapes: [(&str, &[usize]); 7] = [
        ("down.weight", &[6, 2, 3, 3]),
        ("down.bias", &[6]),
        ("up.weight", &[4, 3, 5]),
        ("slope.weight", &[1]),
        ("weight_ih_l1_reverse", &[8, 3]),
        ("weight_hh_l1_reverse", &[8, 2]),
        ("running_mean", &[2]),
    ];
    let entry = |(name, dims): (&str, _)| Ok((name.to_owned(), waves(dims, device())?));
    let weights: HashMap<_, _> = shapes.into_iter().map(entry).collect::<Result<_>>()?;
    let vb = VarBuilder::from_tensors(weights, DType::F32, device());
    nn::conv2d(4, 6, 3, nn::Conv2dConfig { groups: 2, ..Default::default() }, vb.pp("down"))?;
    let grouped = nn::ConvTranspose1dConfig { groups: 2, ..Default::default() };
    nn::conv_transpose1d_no_bias(4, 6, 5, grouped, vb.pp("up"))?;
    assert!(nn::prelu(None, vb.pp("slope"))?.is_scalar());
    let (direction, plain) = (nn::rnn::Direction::Backward, nn::LSTMConfig::default_no_bias());
    nn::lstm(3, 2, nn::LSTMConfig { layer_idx: 1, direction, ..plain }, vb.clone())?;
    assert!(nn::batch_norm(2, 1e-5, vb).unwrap_err().to_string().contains("running_var"));
    Ok(())
}

#[test]
fn a_sequence_is_its_steps_in_order() -> Result<()> {
    let weight = |name: &str, dims| Ok((name.to_owned(), waves(dims, device())?));
    let weights = [weight("weight_ih_l0", &[8, 3]), weight("weight_hh_l0", &[8, 2])];
    let weights = weights.into_iter().collect::<Result<_>>()?;
    let vb = VarBuilder::from_tensors(weights, DType::F32, device());
    let layer = nn::lstm(3, 2, nn::LSTMConfig::default_no_bias(), vb)?;
    let x = Var::from_tensor(&waves(&[2, 5, 3], device())?)?;
    let whole = layer.states_to_tensor(&layer.seq(&x)?)?;
    let (mut state, mut outputs) = (layer.zero_state(2)?, Vec::new());
    for step in 0..5 {
        state = layer.step(&x.get_on_dim(1, step)?, &state)?;
        outputs.push(state.h.clone());
    }
    let stepped = Tensor::stack(&outputs, 1)?;
    expect_close(&whole, &stepped)?;
    expect_close(whole.backward()?.get(&x).unwrap(), stepped.backward()?.get(&x).unwrap())
}

#[test]
fn attending_through_a_cache_is_attending_to_the_whole() -> Result<()> {
    let (q, k) = (waves(&[1, 4, 6, 2], device())?, waves(&[1, 2, 6, 2], device())?);
    let (v, causal) = (k.exp()?, AttentionConfig { causal: true, ..Default::default() });
    let (mut cache, mut outputs) = (kv_cache::KvCache::new(2, 4), Vec::new());
    for len in [3, 1, 2] {
        let start = cache.current_seq_len();
        let (keys, values) = cache.append(&k.narrow(2, start, len)?, &v.narrow(2, start, len)?)?;
        let queries = q.narrow(2, start, len)?;
        outputs.push(nn::scaled_dot_product_attention(&queries, &keys, &values, causal)?);
    }
    expect_close(
        &Tensor::cat(&outputs, 2)?,
        &nn::scaled_dot_product_attention(&q, &k, &v, causal)?,
    )?;

    let snapshot = cache.clone();
    assert!(cache.append(&k, &q).is_err());
    assert_eq!(cache.append(&k, &v)?.0.dims(), [1, 2, 12, 2]);
    cache.reset();
    assert_eq!((cache.current_seq_len(), snapshot.current_seq_len()), (0, 6));
    Ok(())
}

#[test]
fn a_rotating_cache_keeps_the_latest_positions_where_it_says() -> Result<()> {
    let mut cache = kv_cache::RotatingCache::new(0, 4);
    let rounds: [(usize, &[u32]); 7] = [
        (2, &[0, 1]),
        (1, &[0, 1, 2]),
        (3, &[4, 5, 2, 3]),
        (2, &[4, 5, 6, 7]),
        (6, &[8, 9, 10, 11, 12, 13]),
        (1, &[14, 11, 12, 13]),
        (2, &[14, 15, 16, 13]),
    ];
    for (len, expected) in rounds {
        let queries = cache.current_seq_len() as u32..(cache.current_seq_len() + len) as u32;
        let hidden =
            |query: u32| expected.iter().map(move |&key| u8::from(key > query || key + 4 < query));
        let mask: Vec<Vec<_>> = queries.clone().map(|query| hidden(query).collect()).collect();
        let given = cache.attn_mask(len, device())?.map(|mask| mask.to_vec2::<u8>()).transpose()?;
        assert_eq!(given, (len > 1).then_some(mask));
        assert!(cache.positions(len).into_iter().eq(expected.iter().map(|&it| it as usize)));
        assert_eq!(
            cache.append(&Tensor::from_iter(queries, device())?)?.to_vec1::<u32>()?,
            expected
        );
    }
    Ok(())
}

#[test]
fn dropout_keeps_the_expectation_and_only_acts_in_training() -> Result<()> {
    let ones = Tensor::ones(40_000, DType::F32, device())?;
    let dropped = values(&nn::Dropout::new(0.75).forward(&ones, true)?)?;
    assert!(dropped.iter().all(|&value| value == 0. || value == 4.));
    // Six standard deviations.
    assert!((dropped.iter().sum::<f64>() / 40_000. - 1.).abs() < 0.052);
    expect_close(&ones.apply_t(&nn::Dropout::new(0.75), false)?, &ones)?;
    expect_close(&ops::dropout(&ones, 1.)?, &ones.zeros_like()?)
}

#[test]
fn sampling_follows_the_tempered_softmax() -> Result<()> {
    let logits = Tensor::new([[0f32], [f32::NEG_INFINITY], [9f32.ln()]], device())?;
    let logits = logits.broadcast_as((3, 40_000))?;
    let draws = values(&nn::sampling::gumbel_softmax(&logits, 2., 0)?)?;
    let share = |index| draws.iter().filter(|&&draw| draw == index).count() as f64 / 40_000.;
    // Six standard deviations.
    assert!((share(2.) - 0.75).abs() < 0.013 && share(1.) == 0., "{}", share(2.));
    assert_eq!(values(&nn::sampling::gumbel_softmax(&logits, 0., 0)?)?, [2.; 40_000]);
    Ok(())
}

#[test]
fn containers_run_their_layers_in_order() -> Result<()> {
    let x = Tensor::new(3f32, device())?;
    let model = nn::seq().add(nn::func(|x| x + 1.)).add(ops::Identity).add_fn(Tensor::sqr);
    let each = Tensor::stack(&model.forward_all(&x)?, 0)?;
    assert_eq!((values(&each)?, values(&model.forward(&x)?)?), (vec![4., 4., 16.], vec![16.]));
    let switch = nn::func_t(|x, train| x * if train { 2. } else { 1. });
    assert_eq!(values(&x.apply_t(&switch, true)?)?, [6.]);
    Ok(())
}

#[test]
fn streams_hold_back_what_is_not_yet_matched() -> Result<()> {
    let piece = |from, to| Tensor::arange(from, to, device()).map(StreamTensor::from);
    let mut difference = StreamingBinOp::new(BinOp::Sub, D::Minus1);
    let mut step = |lhs: StreamTensor, rhs: StreamTensor| {
        difference.step(&lhs, &rhs)?.as_option().map(values).transpose()
    };
    assert_eq!(step(piece(10f32, 13.)?, ().into())?, None);
    assert_eq!(step(().into(), piece(0., 2.)?)?, Some(vec![10.; 2]));
    assert_eq!(step(piece(20., 21.)?, piece(2., 9.)?)?, Some(vec![10., 17.]));
    Ok(())
}

#[test]
fn a_sequence_gives_the_states_and_gradients_of_its_steps() -> Result<()> {
    fn compare(layer: &impl nn::RNN, weights: &nn::VarMap) -> Result<()> {
        let input = fuel_tensor::Var::randn(0f64, 1., (2, 5, 3), &Device::Cpu)?;
        let mut states = vec![layer.zero_state(2)?];
        for step in input.unbind(1)? {
            states.push(layer.step(&step, &states[states.len() - 1])?);
        }
        let all = |states: &[_]| {
            let outputs = layer.states_to_tensor(states)?;
            let (gradients, variables) = (outputs.sqr()?.backward()?, weights.all_vars());
            let gradients = variables.iter().chain([&input]).map(|it| gradients.get(it).unwrap());
            let flat = gradients.chain([&outputs]).map(Tensor::flatten_all);
            Tensor::cat(&flat.collect::<Result<Vec<_>>>()?, 0)
        };
        let difference = (all(&states[1..])? - all(&layer.seq(&input)?)?)?;
        assert!(difference.abs()?.max_all()?.to_scalar::<f64>()? < 1e-12);
        Ok(())
    }
    let [first, second] = [(); 2].map(|()| nn::VarMap::new());
    let builder = |weights| nn::VarBuilder::from_varmap(weights, DType::F64, &Device::Cpu);
    compare(&nn::lstm(3, 4, Default::default(), builder(&first))?, &first)?;
    compare(&nn::gru(3, 4, Default::default(), builder(&second))?, &second)
}
