//! Latency and bandwidth by size, side by side.

use anyhow::Result;
use plotters::prelude::*;

/// One contender's points: bytes against microseconds, and against GB/s.
pub struct Series {
    pub name: String,
    pub panels: [Vec<(f64, f64)>; 2],
}

pub fn svg(all: &[Series]) -> Result<String> {
    // Okabe and Ito's colours, which most colour-blind readers can tell apart.
    const COLOURS: [RGBColor; 7] = [
        RGBColor(213, 94, 0),
        RGBColor(0, 114, 178),
        RGBColor(0, 158, 115),
        RGBColor(204, 121, 167),
        RGBColor(86, 180, 233),
        RGBColor(230, 159, 0),
        BLACK,
    ];
    let (mut text, font) = (String::new(), ("sans-serif", 16));
    let page = SVGBackend::with_string(&mut text, (1000, 420)).into_drawing_area();
    page.fill(&WHITE)?;
    for ((panel, area), title) in
        page.split_evenly((1, 2)).iter().enumerate().zip(["latency (µs)", "bandwidth (GB/s)"])
    {
        let span = |of: fn(&(f64, f64)) -> f64| {
            let values = all.iter().flat_map(|series| &series.panels[panel]).map(of);
            values.clone().fold(f64::MAX, f64::min) / 1.3..values.fold(0.0, f64::max) * 1.3
        };
        let mut chart = ChartBuilder::on(area)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(
                span(|point| point.0).log_scale().base(4.0),
                span(|point| point.1).log_scale(),
            )?;
        let size = |bytes: &f64| indicatif::BinaryBytes(bytes.round() as u64).to_string().replace(".00", "");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(font)
            .x_labels(6)
            .x_label_formatter(&size)
            .y_label_formatter(&|value| (*value as f32).to_string())
            .x_desc("message size")
            .y_desc(title)
            .draw()?;
        for (series, colour) in all.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(series.panels[panel].iter().copied(), style).point_size(3))?
                .label(&series.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        if panel == 0 {
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::UpperLeft)
                .label_font(font)
                .background_style(WHITE)
                .draw()?;
        }
    }
    page.present()?;
    drop(page);
    Ok(text)
}
