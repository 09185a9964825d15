//! A real model on the outside backend, with nothing left to the host.

use std::path::Path;
use std::sync::Arc;

use fuel_examples::embedder::{DEFAULT_MODEL, Embedder};
use fuel_examples::model_files::read_json;
use fuel_tensor::Device;
use outside_backend::FastBackend;
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    text: String,
    embedding: Vec<f32>,
}

#[test]
fn minilm_matches_pytorch_in_strict_mode() {
    let device = Device::custom(Arc::new(FastBackend::default()));
    device.set_strict(true);
    let embedder = Embedder::load(DEFAULT_MODEL, &device).unwrap();
    let expected = Path::new("../tests/fixtures/expected/all-MiniLM-L6-v2.json");
    let cases: Vec<Case> = read_json(expected).unwrap();
    let texts: Vec<_> = cases.iter().map(|case| embedder.tokenize(&case.text).unwrap()).collect();

    let vectors = embedder.embed(&texts, |_| ()).unwrap();

    for (vector, Case { text, embedding }) in vectors.iter().zip(&cases) {
        assert_eq!(vector.len(), embedding.len());
        for (got, expected) in vector.iter().zip(embedding) {
            assert!((got - expected).abs() <= 1e-5, "{got}, not {expected}, for {text:?}");
        }
    }
    let counters = device.counters();
    assert!(counters.kernels > 0 && counters.host_fallbacks == 0, "{counters:?}");
}
