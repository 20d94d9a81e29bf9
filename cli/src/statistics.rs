//! What repeated timings say, and how surely.

use serde::Serialize;

/// Student's t for a two-sided 95% interval, from 1 degree of freedom on. The last stands for any more.
const STUDENT: [f64; 20] = [
    12.71, 4.31, 3.19, 2.78, 2.58, 2.45, 2.37, 2.31, 2.27, 2.23, 2.21, 2.18, 2.17, 2.15, 2.14, 2.12, 2.11,
    2.11, 2.10, 2.09,
];

/// A median, and how far its samples lie from it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    /// Half the range of the middle half of the samples, as a part of the value.
    pub spread: f64,
}

impl Estimate {
    /// There must be a sample.
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let [low, value, high] = [1, 2, 3].map(|quarters| samples[samples.len() * quarters / 4]);
        Self { value, spread: (high - low) / value / 2.0 }
    }

    /// For a quantity that is proportional to this one, or to its inverse.
    pub fn map(self, convert: impl FnOnce(f64) -> f64) -> Self {
        Self { value: convert(self.value), ..self }
    }

    pub fn percent(self) -> String {
        format!("±{:.0}%", 100.0 * self.spread)
    }
}

/// The geometric mean of at least two ratios, between the ends of its 95% confidence interval.
pub fn mean_ratio(ratios: &[f64]) -> [f64; 3] {
    let count = ratios.len() as f64;
    let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / count;
    let variance = ratios.iter().map(|ratio| (ratio.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = STUDENT[(ratios.len() - 2).min(STUDENT.len() - 1)] * (variance / count).sqrt();
    [mean - margin, mean, mean + margin].map(f64::exp)
}

#[test]
fn an_interval_is_as_wide_as_the_noise_and_an_outlier_leaves_a_median_alone() {
    let rounded = |ratios: &[f64]| mean_ratio(ratios).map(|ratio| (ratio * 100.0).round());
    assert_eq!((rounded(&[2.0; 3]), rounded(&[0.5, 1.0, 2.0])), ([200.0; 3], [18.0, 100.0, 561.0]));
    assert_eq!(Estimate::of(vec![9.0, 11.0, 10.0, 900.0, 8.0]).percent(), "±10%");
}
