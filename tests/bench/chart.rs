//! Draws the README's chart.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/speed.svg");

/// In pixels.
const WIDTH: i32 = 640;
const ROW: i32 = 30;
const AXIS: i32 = 170;
const LONGEST_BAR: f64 = 390.0;

/// One bar for each call.
pub fn draw(calls: &[&str], nanos: impl Fn(usize) -> f64, highlighted: &str) {
    let height = ROW * (calls.len() as i32 + 1) + ROW / 2;
    let area = SVGBackend::new(FILE, (WIDTH as u32, height as u32)).into_drawing_area();
    let write = |text: &str, at, side| {
        let style = TextStyle::from(("sans-serif", 17)).pos(Pos::new(side, VPos::Center));
        area.draw_text(text, &style, at).unwrap();
    };
    area.fill(&WHITE).unwrap();
    write(
        "Time per call in a statement of a million; less is better",
        (WIDTH / 2, 18),
        HPos::Center,
    );

    let slowest = (0..calls.len()).map(&nanos).fold(0.0, f64::max);
    for (n, call) in calls.iter().enumerate() {
        let middle = ROW * (n as i32 + 1) + ROW * 2 / 3;
        let end = AXIS + (nanos(n) / slowest * LONGEST_BAR) as i32;
        let colour =
            if *call == highlighted { RGBColor(0, 100, 165) } else { RGBColor(170, 170, 170) };
        area.draw(&Rectangle::new([(AXIS, middle - 10), (end, middle + 10)], colour.filled()))
            .unwrap();
        write(call, (AXIS - 8, middle), HPos::Right);
        write(&format!("{:.0} ns", nanos(n)), (end + 8, middle), HPos::Left);
    }
    area.present().unwrap();
}
