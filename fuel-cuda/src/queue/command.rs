//! One piece of work for the card, with all of its arguments.

use std::sync::Arc;

use fuel_core::Result;

use crate::{
    api::{blas::Addresses, context::CudaStream, module::Arguments},
    compile::Entry,
    matmul::Product,
};

pub(crate) enum Command {
    Kernel(Arc<Entry>, Arguments),
    Product(Arc<Product>, Addresses),
}

impl Command {
    /// The same for commands that differ only in their arguments.
    pub fn identity(&self) -> u128 {
        match self {
            Self::Kernel(entry, _) => entry.key,
            Self::Product(product, _) => product.serial.into(),
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Kernel(entry, _) => Some(entry),
            Self::Product(..) => None,
        }
    }

    pub fn issue(&self, stream: &CudaStream) -> Result<()> {
        match self {
            Self::Kernel(entry, arguments) => entry.function()?.launch(arguments, stream),
            Self::Product(product, addresses) => product.issue(addresses, stream),
        }
    }
}

impl PartialEq for Command {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kernel(a, with), Self::Kernel(b, other)) => Arc::ptr_eq(a, b) && with == other,
            (Self::Product(a, at), Self::Product(b, other)) => Arc::ptr_eq(a, b) && at == other,
            _ => false,
        }
    }
}
