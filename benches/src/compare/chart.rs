//! Draws how Fuel's speed compares with each peer's.

use std::path::Path;

use anyhow::Result;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use crate::{contest::Contestant, report::Line};

/// Okabe and Ito's, which stay apart in every kind of colour blindness.
const COLOURS: [RGBColor; 6] = [
    RGBColor(213, 94, 0),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(204, 121, 167),
    RGBColor(90, 90, 90),
];
const FONT: (&str, i32) = ("sans-serif", 17);
const RATIOS: std::ops::Range<f64> = 0.7..16.;

/// Writes an SVG chart with a line for each row, and on it a dot for each peer.
pub fn write(path: &Path, contestants: &[Contestant], lines: &[&Line]) -> Result<()> {
    let count = lines.len() as f64;
    let canvas = SVGBackend::new(path, (860, 130 + 26 * lines.len() as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let ticks = (RATIOS.start..RATIOS.end).log_scale().with_key_points(vec![1., 2., 4., 8., 16.]);
    let mut chart = ChartBuilder::on(&canvas)
        .margin(20)
        .margin_top(56)
        .margin_left(230)
        .x_label_area_size(52)
        .build_cartesian_2d(ticks, 0f64..count)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .x_desc("time taken, where Fuel takes 1")
        .x_label_formatter(&|ratio| format!("{ratio}×"))
        .label_style(FONT)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.15))
        .draw()?;
    chart.draw_series([PathElement::new([(1., 0.), (1., count)], BLACK.stroke_width(2))])?;

    let height = |index: usize| count - index as f64 - 0.5;
    let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
    for (index, line) in lines.iter().enumerate() {
        let ends = [RATIOS.start, RATIOS.end].map(|ratio| (ratio, height(index)));
        chart.draw_series([PathElement::new(ends, BLACK.mix(0.07))])?;
        let (x, y) = chart.backend_coord(&ends[0]);
        canvas.draw_text(&line.row.to_string(), &text(HPos::Right), (x - 8, y))?;
    }
    let mut x = 30;
    for ((peer, contestant), colour) in contestants.iter().enumerate().skip(1).zip(COLOURS) {
        let dots = lines.iter().enumerate().filter_map(|(index, line)| {
            let ratio = (line.median(peer)? / line.median(0)?).clamp(RATIOS.start, RATIOS.end);
            Some(Circle::new((ratio, height(index)), 6, colour.mix(0.85).filled()))
        });
        chart.draw_series(dots)?;
        let title = contestant.peer.title();
        canvas.draw(&Circle::new((x, 26), 6, colour.filled()))?;
        canvas.draw_text(title, &text(HPos::Left), (x + 12, 26))?;
        x += 50 + 8 * title.len() as i32;
    }
    Ok(canvas.present()?)
}
