//! `--matrix`: the settings under which each case is run.

use std::str::FromStr;

use rollproof_scenario::Setting;

/// `to=1.33,1.34`, or `from:to=1.32:1.33,1.33:1.34` for params that go together.
#[derive(Clone, Debug)]
pub struct Axis {
    pub params: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (params, rows) = text.split_once('=').ok_or("write it like to=1.33,1.34")?;
        let params: Vec<_> = params.split(':').map(|param| param.trim().to_owned()).collect();
        let row = |row: &str| row.splitn(params.len(), ':').map(|value| value.trim().to_owned()).collect();
        let rows: Vec<Vec<_>> = rows.split(',').map(row).collect();
        if rows.iter().any(|row| row.len() != params.len()) {
            return Err("give a value for each param, like from:to=1.32:1.33,1.33:1.34");
        }
        Ok(Self { params, rows })
    }
}

/// Every combination of the axes whose params are all `open`.
pub fn combinations(axes: &[Axis], open: impl Fn(&str) -> bool) -> Vec<Vec<Setting>> {
    let applying = axes.iter().filter(|axis| axis.params.iter().all(|param| open(param)));
    applying.fold(vec![Vec::new()], |so_far, axis| {
        let setting = |(param, value): (&String, &String)| Setting { param: param.clone(), value: value.clone() };
        let with = |earlier: &Vec<Setting>, row| {
            earlier.iter().cloned().chain(axis.params.iter().zip(row).map(setting)).collect()
        };
        so_far.iter().flat_map(|earlier| axis.rows.iter().map(move |row| with(earlier, row))).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_multiply_and_those_that_do_not_apply_are_left_out() {
        let axes = ["from:to=1:2,2:3", "size=a,b", "other=x,y"].map(|text| text.parse().unwrap());
        let all = combinations(&axes, |param| param != "other").into_iter().map(rollproof_core::text::list);
        let expected = ["from=1, to=2, size=a", "from=1, to=2, size=b", "from=2, to=3, size=a", "from=2, to=3, size=b"];
        assert_eq!(all.collect::<Vec<_>>(), expected);
        assert!("from:to=1:2,3".parse::<Axis>().is_err());
    }
}
