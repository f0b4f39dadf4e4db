//! Measures contenders in turns, and prints medians, spreads and ratios.

use std::ops::{Bound, RangeBounds};

/// `N` figures for each contender, the first of whom is the baseline.
pub struct Table<const N: usize> {
    rows: Vec<(String, [Vec<f64>; N])>,
}

impl<const N: usize> Table<N> {
    /// Calls `measure` with each contender's index in each round. Each round
    /// starts with the next contender, so that drift falls on all alike.
    pub fn measure(
        title: &str,
        columns: [&str; N],
        names: &[&str],
        rounds: usize,
        mut measure: impl FnMut(usize) -> [f64; N],
    ) -> Self {
        let empty = |name: &&str| (name.to_string(), [const { Vec::new() }; N]);
        let mut table = Self { rows: names.iter().map(empty).collect() };
        for round in 0..rounds {
            for row in (0..names.len()).map(|turn| (round + turn) % names.len()) {
                let samples = table.rows[row].1.iter_mut();
                samples.zip(measure(row)).for_each(|(samples, figure)| samples.push(figure));
            }
        }
        println!("\n### {title}\n\n| {rounds} rounds | {} | Ratio |", columns.join(" | "));
        println!("|---|{}", "--:|".repeat(N + 1));
        for (row, (name, figures)) in table.rows.iter().enumerate() {
            let cells = figures.each_ref().map(|samples| summary(samples));
            println!("| {name} | {} | {:.2} |", cells.join(" | "), table.ratio(row, 0, 0));
        }
        println!();
        table
    }

    pub fn median(&self, row: usize, column: usize) -> f64 {
        quantile(&self.rows[row].1[column], 0.5)
    }

    /// The median, over the rounds, of one contender's figure by another's.
    pub fn ratio(&self, row: usize, by: usize, column: usize) -> f64 {
        let pairs = self.rows[row].1[column].iter().zip(&self.rows[by].1[column]);
        quantile(&pairs.map(|(figure, base)| figure / base).collect::<Vec<_>>(), 0.5)
    }
}

pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let rank = ((samples.len() - 1) as f64 * fraction).round() as usize;
    *samples.to_vec().select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Prints whether `value` is `..=limit` or `limit..`.
pub fn target(what: &str, value: f64, wanted: impl RangeBounds<f64>) {
    let limit = match (wanted.start_bound(), wanted.end_bound()) {
        (Bound::Included(limit), _) => format!("at least {limit}"),
        (_, Bound::Included(limit)) => format!("at most {limit}"),
        _ => unreachable!("a target has a limit"),
    };
    let verdict = if wanted.contains(&value) { "met" } else { "**missed**" };
    println!("- {what}: {value:.3} (target: {limit}), {verdict}");
}

/// The median, and the lowest and highest if they differ from it.
fn summary(samples: &[f64]) -> String {
    let [low, median, high] = [0.0, 0.5, 1.0].map(|fraction| rounded(quantile(samples, fraction)));
    if low == high { median } else { format!("{median} ({low}–{high})") }
}

fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
