//! The embedder against PyTorch, on the CPU. `embed_cli.rs` has the GPUs.

mod common;

use std::sync::Arc;

use common::{Case, assert_matches_pytorch, cases, fixture};
use fuel_examples::embedder::{DEFAULT_MODEL, Embedder, Tokens};
use fuel_tensor::Device;
use fuel_tensor::backend::{CpuBackend, wgpu::WgpuBackend};

fn tiny(name: &str) -> String {
    fixture(name).display().to_string()
}

fn tokenize(embedder: &Embedder, cases: &[Case]) -> Vec<Tokens> {
    cases.iter().map(|case| embedder.tokenize(&case.text).unwrap()).collect()
}

fn embed_padded(embedder: &Embedder, texts: &[Tokens]) -> Vec<Vec<f32>> {
    embedder.embed_batch(&texts.iter().collect::<Vec<_>>()).unwrap().to_vec2().unwrap()
}

/// Checks the tokens, each text alone, all as one padded batch, and all in batches by length.
fn check_against_pytorch(model: &str) {
    let cases = cases(model);
    let embedder = Embedder::load(model, &Device::cpu()).unwrap();
    let texts = tokenize(&embedder, &cases);
    for (text, case) in texts.iter().zip(&cases) {
        assert_eq!(text.ids, case.ids, "tokens of {:?}", case.text);
    }
    let alone: Vec<_> = texts.chunks(1).flat_map(|text| embed_padded(&embedder, text)).collect();
    assert_matches_pytorch(&alone, &cases);
    assert_matches_pytorch(&embed_padded(&embedder, &texts), &cases);
    assert_matches_pytorch(&embedder.embed(&texts, |_| ()).unwrap(), &cases);
}

/// A device whose counters no other test moves.
fn private_cpu() -> Device {
    Device::custom(Arc::new(CpuBackend::new()))
}

fn check_second_pass_reuses_the_first(model: &str) {
    let device = private_cpu();
    let embedder = Embedder::load(model, &device).unwrap();
    let mut texts = tokenize(&embedder, &cases(model)[..3]);
    embed_padded(&embedder, &texts);
    let first = device.counters();
    assert!(first.plans > 0 && first.compiles > 0);

    texts.reverse();
    embed_padded(&embedder, &texts);
    let second = device.counters();
    assert!(second.kernels > first.kernels, "the second pass must compute");
    assert_eq!((second.plans, second.compiles), (first.plans, first.compiles));
    assert_eq!(second.live_bytes, first.live_bytes);
}

#[test]
fn tiny_bert_matches_pytorch() {
    check_against_pytorch(&tiny("tiny-bert"));
}

#[test]
fn bf16_checkpoint_with_prefix_gamma_beta_and_tanh_gelu_matches_pytorch() {
    check_against_pytorch(&tiny("tiny-bert-original-names"));
}

#[test]
fn f16_checkpoint_with_relu_matches_pytorch() {
    check_against_pytorch(&tiny("tiny-bert-f16"));
}

#[test]
fn second_pass_of_tiny_bert_plans_and_compiles_nothing() {
    check_second_pass_reuses_the_first(&tiny("tiny-bert"));
}

#[test]
fn only_text_past_the_limit_is_truncated() {
    let embedder = Embedder::load(&tiny("tiny-bert"), &Device::cpu()).unwrap();
    for (words, dropped) in [(30, 0), (31, 1), (100, 70)] {
        let tokens = embedder.tokenize(&"cat ".repeat(words)).unwrap();
        assert_eq!((tokens.ids.len(), tokens.dropped), (32, dropped));
    }
}

#[test]
#[ignore = "downloads all-MiniLM-L6-v2"]
fn minilm_matches_pytorch() {
    check_against_pytorch(DEFAULT_MODEL);
}

#[test]
#[ignore = "downloads all-MiniLM-L6-v2"]
fn second_pass_of_minilm_plans_and_compiles_nothing() {
    check_second_pass_reuses_the_first(DEFAULT_MODEL);
}

#[test]
#[ignore = "downloads e5-small-v2"]
fn e5_small_matches_pytorch() {
    check_against_pytorch("intfloat/e5-small-v2");
}

/// Products change algorithm at 1, 4 and 32 rows, and attention at 16 queries.
#[test]
#[ignore = "needs a wgpu adapter, and downloads all-MiniLM-L6-v2"]
fn wgpu_builds_no_pipeline_for_a_new_length_in_a_class_that_it_has_seen() {
    let device = Device::new("wgpu:0".parse().unwrap()).unwrap();
    device.set_strict(true);
    let backend = device.as_dyn().downcast_ref::<WgpuBackend>().unwrap();
    let embedder = Embedder::load(DEFAULT_MODEL, &device).unwrap();
    let built_after = |length: usize| {
        embed_padded(&embedder, &[Tokens { ids: vec![2000; length], dropped: 0 }]);
        backend.pipelines_built()
    };
    for class in [&[5, 6, 8, 13, 16][..], &[17, 20, 27, 31], &[33, 40, 57, 64, 65, 100, 127]] {
        let first = built_after(class[0]);
        for &length in &class[1..] {
            assert_eq!(built_after(length), first, "at {length} tokens");
        }
    }
}
