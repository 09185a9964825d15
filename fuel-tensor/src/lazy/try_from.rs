//! `TryFrom` between tensors and Rust's numbers and `Vec`s. The tensors made here are on the CPU.

use half::{bf16, f16};

use crate::{Device, Error, Result, Tensor};

macro_rules! conversions {
    ($($Element:ty),*) => {$(
        conversions!(@write $Element, &[$Element], Vec<$Element>);
        conversions!(@read $Element: to_scalar, Vec<$Element>: to_vec1);
        conversions!(@read Vec<Vec<$Element>>: to_vec2, Vec<Vec<Vec<$Element>>>: to_vec3);
    )*};
    (@write $($Host:ty),*) => {$(
        impl TryFrom<$Host> for Tensor {
            type Error = Error;

            #[track_caller]
            fn try_from(values: $Host) -> Result<Self> {
                Self::new(values, &Device::Cpu)
            }
        }
    )*};
    (@read $($Host:ty: $read:ident),*) => {$(
        conversions!(@read_one &Tensor, $Host, $read);
        conversions!(@read_one Tensor, $Host, $read);
    )*};
    (@read_one $Tensor:ty, $Host:ty, $read:ident) => {
        impl TryFrom<$Tensor> for $Host {
            type Error = Error;

            #[track_caller]
            fn try_from(tensor: $Tensor) -> Result<Self> {
                tensor.$read()
            }
        }
    };
}

conversions!(u8, u32, i32, i64, bf16, f16, f32, f64);
