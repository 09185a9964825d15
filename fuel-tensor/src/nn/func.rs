//! Closures as layers that can be cloned and stored.

use std::{fmt, sync::Arc};

use crate::{Module, ModuleT, Result, Tensor};

type Forward<'a> = dyn Fn(&Tensor, bool) -> Result<Tensor> + Send + Sync + 'a;

/// A closure as a [`Module`].
#[derive(Clone, Debug)]
pub struct Func<'a>(FuncT<'a>);

impl<'a> Func<'a> {
    /// The layer that calls `f`.
    pub fn new<F: Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'a>(f: F) -> Self {
        Self(FuncT::new(move |xs, _| f(xs)))
    }
}

impl Module for Func<'_> {
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        self.0.forward_t(xs, false)
    }
}

/// [`Func::new`].
pub fn func<'a, F: Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'a>(f: F) -> Func<'a> {
    Func::new(f)
}

/// A closure as a [`ModuleT`]. Its second argument says whether this is training.
#[derive(Clone)]
pub struct FuncT<'a>(Arc<Forward<'a>>);

impl<'a> FuncT<'a> {
    /// The layer that calls `f`.
    pub fn new<F: Fn(&Tensor, bool) -> Result<Tensor> + Send + Sync + 'a>(f: F) -> Self {
        Self(Arc::new(f))
    }
}

impl ModuleT for FuncT<'_> {
    fn forward_t(&self, xs: &Tensor, train: bool) -> Result<Tensor> {
        (self.0)(xs, train)
    }
}

impl fmt::Debug for FuncT<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FuncT").finish_non_exhaustive()
    }
}

/// [`FuncT::new`].
pub fn func_t<'a, F: Fn(&Tensor, bool) -> Result<Tensor> + Send + Sync + 'a>(f: F) -> FuncT<'a> {
    FuncT::new(f)
}
