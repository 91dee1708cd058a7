//! Samples, their medians, and how those compare with the targets.

use indexmap::IndexMap;

/// What is measured, with its unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Figure(pub &'static str);

#[derive(Default)]
pub struct Figures(IndexMap<Figure, Vec<f64>>);

#[derive(Clone)]
pub struct Target {
    name: &'static str,
    of: Figure,
    over: Option<Figure>,
    bound: Bound,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    pub const fn figure(name: &'static str, of: Figure) -> Self {
        Self { name, of, over: None, bound: Bound::AtLeast(0.0) }
    }

    pub const fn ratio(name: &'static str, of: Figure, over: Figure) -> Self {
        Self { over: Some(over), ..Self::figure(name, of) }
    }

    pub const fn at_most(self, most: f64) -> Self {
        Self { bound: Bound::AtMost(most), ..self }
    }

    pub const fn at_least(self, least: f64) -> Self {
        Self { bound: Bound::AtLeast(least), ..self }
    }
}

impl Figures {
    pub fn add(&mut self, figure: Figure, value: f64) {
        eprintln!("  {}: {}", figure.0, shown(value));
        let values = self.0.entry(figure).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    fn median(&self, figure: Figure) -> Option<f64> {
        let values = self.0.get(&figure)?;
        Some(values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    }

    pub fn table(&self) -> String {
        let rows = self.0.iter().filter_map(|(figure, values)| {
            let cells = [*values.first()?, self.median(*figure)?, *values.last()?].map(shown);
            Some(format!("| {} | {} |\n", figure.0, cells.join(" | ")))
        });
        format!("| figure | least | median | most |\n|---|---|---|---|\n{}", rows.collect::<String>())
    }

    /// A target whose figures were not measured is left out.
    pub fn against(&self, targets: &[Target]) -> String {
        let rows = targets.iter().filter_map(|target| {
            let value = self.median(target.of)? / target.over.map_or(Some(1.0), |over| self.median(over))?;
            let (wanted, is_met) = match target.bound {
                Bound::AtMost(most) => (format!("at most {most}"), value <= most),
                Bound::AtLeast(least) => (format!("at least {least}"), value >= least),
            };
            Some(format!("| {} | {} | {wanted} | {} |\n", target.name, shown(value), if is_met { "yes" } else { "no" }))
        });
        format!("| from the medians | measured | target | met |\n|---|---|---|---|\n{}", rows.collect::<String>())
    }
}

/// About three digits.
fn shown(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|bound| value < **bound).count();
    format!("{value:.decimals$}")
}
