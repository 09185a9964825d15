//! From an image file to a model's input, as timm prepares it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fuel_tensor::{DType, Device, Tensor};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};
use serde::Deserialize;

/// The `pretrained_cfg` of a timm model.
#[derive(Deserialize)]
pub struct Preparation {
    /// Channels, height and width.
    input_size: [u32; 3],
    interpolation: Interpolation,
    /// The share of the shorter side that is kept.
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    Bilinear,
    Bicubic,
}

/// The picture the right way up, whatever its file is called.
pub fn read(path: &Path) -> Result<RgbImage> {
    let decode = || {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        ensure!(picture.width() > 0 && picture.height() > 0, "it has no pixels");
        Ok(picture.into_rgb8())
    };
    decode().with_context(|| format!("cannot read the image {}", path.display()))
}

impl Preparation {
    /// The middle of `picture`, scaled and normalised: `[1, 3, side, side]`.
    pub fn apply(&self, picture: &RgbImage, device: &Device) -> Result<Tensor> {
        let side = self.input_size[1];
        ensure!(
            side > 0 && self.crop_pct > 0. && self.crop_pct <= 1.,
            "its pretrained_cfg is invalid"
        );
        let shorter = picture.width().min(picture.height());
        // Only the middle is kept, so a long strip need not be enlarged whole.
        let trimmed =
            centre(picture, [picture.width(), picture.height()].map(|size| size.min(8 * shorter)));
        let scaled_side = (f64::from(side) / self.crop_pct) as u64;
        let scale = |size: u32| (u64::from(size) * scaled_side / u64::from(shorter)) as u32;
        let filter = match self.interpolation {
            Interpolation::Bilinear => FilterType::Triangle,
            Interpolation::Bicubic => FilterType::CatmullRom,
        };
        let scaled =
            imageops::resize(&trimmed, scale(trimmed.width()), scale(trimmed.height()), filter);
        let shape = (1, side as usize, side as usize, 3);
        let pixels = Tensor::from_vec(centre(&scaled, [side; 2]).into_raw(), shape, device)?;
        let fractions = (pixels.to_dtype(DType::F32)? / 255.)?;
        let normal =
            ((fractions - Tensor::new(self.mean, device))? / Tensor::new(self.std, device))?;
        Ok(normal.permute((0, 3, 1, 2))?)
    }
}

fn centre(picture: &RgbImage, [width, height]: [u32; 2]) -> RgbImage {
    let margin = |whole: u32, kept: u32| (f64::from(whole - kept) / 2.).round_ties_even() as u32;
    let (left, top) = (margin(picture.width(), width), margin(picture.height(), height));
    imageops::crop_imm(picture, left, top, width, height).to_image()
}
