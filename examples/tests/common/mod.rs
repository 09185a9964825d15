//! The fixtures, and the embeddings that `fixtures/generate.py` got from PyTorch.

use std::path::{Path, PathBuf};

use fuel_examples::model_files::read_json;
use serde::Deserialize;

const TOLERANCE: f32 = 1e-5;

#[derive(Deserialize)]
pub struct Case {
    pub text: String,
    #[allow(dead_code, reason = "not every test crate compares tokens")]
    pub ids: Vec<u32>,
    pub embedding: Vec<f32>,
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The expected results for a model, given by folder or hub name.
pub fn cases(model: &str) -> Vec<Case> {
    let name = Path::new(model).file_name().unwrap().display();
    read_json(&fixture(&format!("expected/{name}.json"))).unwrap()
}

#[track_caller]
pub fn assert_matches_pytorch(vectors: &[Vec<f32>], cases: &[Case]) {
    assert!(!cases.is_empty());
    assert_eq!(vectors.len(), cases.len());
    for (vector, Case { text, embedding, .. }) in vectors.iter().zip(cases) {
        assert_eq!(vector.len(), embedding.len());
        for (got, expected) in vector.iter().zip(embedding) {
            assert!((got - expected).abs() <= TOLERANCE, "{got}, not {expected}, for {text:?}");
        }
    }
}
