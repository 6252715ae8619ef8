//! The README's chart.

use std::fmt::Write;

/// Draws a bar for each name and time in `docs/start.svg`, if `BLESS` is set.
pub fn draw(rows: &[(&str, f64)]) {
    const ROW: usize = 26;
    const LABELS: f64 = 235.0;
    const LONGEST: f64 = 330.0;

    if std::env::var_os("BLESS").is_none() {
        return;
    }
    let most = rows.iter().map(|(_, time)| *time).fold(0.0, f64::max);
    let height = ROW * (rows.len() + 1) + 14;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{height}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Time added to a native start</text>\n"
    );
    for (index, (name, time)) in rows.iter().enumerate() {
        let (top, width) = (ROW * (index + 1) + 10, LONGEST * time / most);
        let (baseline, colour) = (top + 14, if index == 0 { "#1f6feb" } else { "#9aa4af" });
        let end = LABELS + width + 6.0;
        let bar = format!(
            "<rect x='{LABELS}' y='{top}' width='{width:.0}' height='18' fill='{colour}'/>"
        );
        writeln!(svg, "<text x='10' y='{baseline}'>{name}</text>{bar}<text x='{end:.0}' y='{baseline}'>{time:.1} ms</text>").unwrap();
    }
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/docs/start.svg"),
        svg + "</svg>\n",
    )
    .unwrap();
}
