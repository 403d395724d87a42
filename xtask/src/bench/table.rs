//! Gathers the figures that programs print, as medians over rounds.

use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Table {
    /// Each case and its unit, in the order of first sight.
    cases: Vec<(String, String)>,
    sides: Vec<&'static str>,
    samples: HashMap<(String, &'static str), Vec<f64>>,
}

impl Table {
    /// Takes the lines of the form `CASE FIGURE UNIT`.
    pub(super) fn read(&mut self, side: &'static str, output: &str) {
        if !self.sides.contains(&side) {
            self.sides.push(side);
        }
        for line in output.lines() {
            if let [case, figure, unit] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(figure) = figure.parse()
            {
                if !self.cases.iter().any(|(known, _)| known == case) {
                    self.cases.push((case.to_owned(), unit.to_owned()));
                }
                self.samples
                    .entry((case.to_owned(), side))
                    .or_default()
                    .push(figure);
            }
        }
    }

    pub(super) fn median(&self, case: &str, side: &'static str) -> Option<f64> {
        self.samples
            .get(&(case.to_owned(), side))
            .cloned()
            .map(super::median)
    }

    /// For each case, how many times faster `side` is than the peer.
    pub(super) fn gains(&self, side: &'static str) -> Vec<(&str, Option<f64>)> {
        let gain = |case, unit: &str| {
            let ratio = self.median(case, "peer")? / self.median(case, side)?;
            Some(if unit.ends_with("/s") {
                1.0 / ratio
            } else {
                ratio
            })
        };
        self.cases
            .iter()
            .map(|(case, unit)| (case.as_str(), gain(case, unit)))
            .collect()
    }

    /// Prints it in Markdown. A dash is a side that failed or hung in every round.
    pub(super) fn print(&self, title: &str) {
        let compared = if self.sides.contains(&"peer") {
            &["direct", "relay"][..]
        } else {
            &[]
        };
        let ratios = compared.iter().map(|side| format!("{side} against peer"));
        let heads: Vec<_> = self
            .sides
            .iter()
            .map(|side| (*side).to_owned())
            .chain(ratios)
            .collect();
        println!(
            "\n| {title} | {} |\n|---|{}",
            heads.join(" | "),
            "--:|".repeat(heads.len())
        );
        for (row, (case, unit)) in self.cases.iter().enumerate() {
            let figures = self
                .sides
                .iter()
                .map(|side| self.median(case, side).map(rounded));
            let gains = compared
                .iter()
                .map(|side| Some(rounded(self.gains(side)[row].1?) + "x"));
            let cells: Vec<_> = figures
                .chain(gains)
                .map(|cell| cell.unwrap_or_else(|| "-".into()))
                .collect();
            println!("| `{case}` {unit} | {} |", cells.join(" | "));
        }
    }

    /// An SVG of the gains over the peer, on a scale of powers of two.
    pub(super) fn chart(&self) -> String {
        let x = |gain: f64| 170.0 + 44.0 * gain.log2();
        let height = 50 + 30 * self.cases.len();
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}" font-family="sans-serif" font-size="12">
<rect width="700" height="{height}" fill="white"/>
<text x="10" y="20" font-size="14">Times faster than PoCL-Remote: <tspan fill="teal">direct</tspan> and <tspan fill="gray">relayed</tspan> (logarithmic; the line is 2x)</text>
<path d="M{} 32V{height}" stroke="silver"/>
"#,
            x(2.0)
        );
        for (side, colour, offset) in [("direct", "teal", 38), ("relay", "gray", 50)] {
            for (row, (case, gain)) in self.gains(side).into_iter().enumerate() {
                let (y, Some(gain)) = (offset + 30 * row, gain) else {
                    continue;
                };
                let (end, label) = (x(gain), rounded(gain));
                svg += &format!(
                    "<path d=\"M170 {}H{end:.0}\" stroke=\"{colour}\" stroke-width=\"11\"/>",
                    y + 6
                );
                svg += &format!(
                    "<text x=\"{:.0}\" y=\"{}\">{label}x</text>\n",
                    end.max(170.0) + 4.0,
                    y + 10
                );
                if side == "direct" {
                    svg += &format!("<text x=\"10\" y=\"{}\">{case}</text>\n", y + 16);
                }
            }
        }
        svg + "</svg>\n"
    }
}

/// To three significant digits.
fn rounded(figure: f64) -> String {
    let decimals = [100.0, 10.0, 1.0]
        .iter()
        .filter(|bound| figure < **bound)
        .count();
    format!("{figure:.decimals$}")
}
