//! `check` and `report` on long histories, made by repeating the steps of a real run.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex::Regex;

use crate::figures::{Figure, Figures};
use crate::programs::{bounded, output, rollproof, seconds_and_peak, seconds_of};
use crate::run::Run;

pub struct Size {
    events: usize,
    pub check: Figure,
    pub report: Figure,
    pub memory: Figure,
    page: Figure,
    opening: Figure,
}

macro_rules! size {
    ($events:literal, $name:literal) => {
        Size {
            events: $events,
            check: Figure(concat!($name, " events: seconds of `check`")),
            report: Figure(concat!($name, " events: seconds of `report`")),
            memory: Figure(concat!($name, " events: peak MiB of either")),
            page: Figure(concat!($name, " events: MiB of the page")),
            opening: Figure(concat!($name, " events: seconds for Chromium to start and draw it")),
        }
    };
}

pub const SMALL: Size = size!(1_000_000, "1 million");
pub const LARGE: Size = size!(10_000_000, "10 million");

/// More than one run makes.
const WRITES: u64 = 10_000;

/// A part of a line. Each number grows from one repetition to the next.
enum Piece<'a> {
    Text(&'a str),
    Seconds(f64),
    Micros(u64),
    Write(u64),
}

pub struct Histories(Vec<(Size, PathBuf)>);

impl Histories {
    pub fn write(run: &Run, parent: &Path) -> Result<Self> {
        let history = run.history()?;
        let write = |size: Size| {
            let folder = parent.join(size.events.to_string());
            fs::create_dir(&folder)?;
            fs::copy(run.0.join("scenario.yaml"), folder.join("scenario.yaml"))?;
            let mut file = BufWriter::new(File::create(folder.join("history.jsonl"))?);
            lengthen(&history, size.events, &mut file)?;
            // Or the disk would be busy while something else is timed.
            file.into_inner()?.sync_all()?;
            Ok((size, folder))
        };
        Ok(Self([SMALL, LARGE].into_iter().map(write).collect::<Result<_>>()?))
    }

    pub fn measure(&self, figures: &mut Figures) -> Result<()> {
        for (size, folder) in &self.0 {
            let time = |command| seconds_and_peak(rollproof(&[command]).arg(folder));
            let ((check, check_peak), (report, report_peak)) = (time("check")?, time("report")?);
            figures.add(size.check, check);
            figures.add(size.report, report);
            figures.add(size.memory, check_peak.max(report_peak));
            figures.add(size.page, fs::metadata(folder.join("report.html"))?.len() as f64 / f64::from(1 << 20));
            figures.add(size.opening, seconds_of(|| open_page(folder))?);
        }
        Ok(())
    }
}

fn open_page(folder: &Path) -> Result<()> {
    let offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"];
    let mut browser = bounded("chromium", &["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1400,1200"]);
    browser.args(offline).args(["--user-data-dir=profile", "--screenshot=page.png"]).arg(folder.join("report.html"));
    output(browser.current_dir(folder))?;
    fs::remove_file(folder.join("page.png")).context("Chromium drew no page")
}

/// Writes `history` with all between the start of its steps and its audit repeated, until it has `events` lines.
fn lengthen(history: &str, events: usize, file: &mut impl Write) -> Result<()> {
    let lines: Vec<_> = history.split_inclusive('\n').collect();
    let stage = |name| lines.iter().position(|line| line.contains(&format!(r#""stage":"{name}""#))).context(name);
    let (start, end) = (stage("stepping")?, stage("auditing")?);
    let numbers = Regex::new(r#""(at|sent|since|given|workedSince|renewed|write)":([\d.]+)"#)?;
    let at = |line: usize| anyhow::Ok(numbers.captures(lines[line]).context("no time")?[2].parse::<f64>()?);
    let period = at(end)? - at(start)?;
    let repeated: String = lines[start + 1..end].iter().filter(|line| !line.contains(r#""stage":"#)).copied().collect();
    let (pieces, rounds) = (split(&repeated, &numbers)?, events.div_ceil(end - start - 2) as u64);
    file.write_all(lines[..=start].concat().as_bytes())?;
    (0..rounds).try_for_each(|round| emit(&pieces, round, period, file))?;
    let all_written = format!(r#""ok":[[0,{}]]"#, rounds * WRITES);
    let ending =
        Regex::new(r#""ok":\[\[[\d,\[\]]*\]\]"#)?.replace_all(&lines[end..].concat(), all_written).into_owned();
    emit(&split(&ending, &numbers)?, rounds - 1, period, file)
}

fn split<'a>(text: &'a str, numbers: &Regex) -> Result<Vec<Piece<'a>>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in numbers.captures_iter(text) {
        let (end, number) = (found.get_match().end(), &found[2]);
        pieces.push(Piece::Text(&text[done..end - number.len()]));
        pieces.push(match &found[1] {
            "renewed" => Piece::Micros(number.parse()?),
            "write" => Piece::Write(number.parse()?),
            _ => Piece::Seconds(number.parse()?),
        });
        done = end;
    }
    pieces.push(Piece::Text(&text[done..]));
    Ok(pieces)
}

fn emit(pieces: &[Piece], round: u64, period: f64, file: &mut impl Write) -> Result<()> {
    let shift = period * round as f64;
    for piece in pieces {
        match piece {
            Piece::Text(text) => file.write_all(text.as_bytes())?,
            Piece::Seconds(seconds) => write!(file, "{:.6}", seconds + shift)?,
            Piece::Micros(micros) => write!(file, "{}", micros + (shift * 1e6) as u64)?,
            Piece::Write(number) => write!(file, "{}", number + round * WRITES)?,
        }
    }
    Ok(())
}
