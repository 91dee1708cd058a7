//! Reads `history.jsonl`.

use std::fmt;
use std::io::{BufRead, Read};

use anyhow::{Context, bail};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Event, HISTORY_FORMAT, Record, Records};

/// Far above any event, so that a file with no line ends is refused in bounded memory.
const LONGEST_LINE: u64 = 64 << 20;

/// A last line that was cut short, as by a killed harness, is left out. Damage anywhere else is an error.
pub fn read(mut reader: impl BufRead) -> anyhow::Result<Records> {
    let (mut records, mut line) = (Records::default(), Vec::new());
    for number in 1_u64.. {
        line.clear();
        match (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64 {
            0 => break,
            LONGEST_LINE => bail!("line {number} is longer than {} MiB", LONGEST_LINE >> 20),
            _ => {}
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        if records.is_empty() {
            check_format(text)?;
        }
        let record: Record = match serde_json::from_slice(text) {
            Err(_) if !line.ends_with(b"\n") && !records.is_empty() => break,
            parsed => parsed.with_context(|| format!("line {number} is damaged"))?,
        };
        if records.end > record.at {
            bail!("line {number} is out of order: its time is before that of the line above");
        }
        records.push(record);
    }
    Ok(records)
}

/// Fails unless it begins a history that this release reads.
pub fn check_format(first_line: &[u8]) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        run: Run,
    }
    #[derive(Deserialize)]
    struct Run {
        format: u32,
    }
    let Line { run } = serde_json::from_slice(first_line).context("it does not start with a `run` event")?;
    if run.format > HISTORY_FORMAT {
        bail!("it has format {}, and this release reads up to format {HISTORY_FORMAT}; upgrade rollproof", run.format);
    }
    Ok(())
}

// `#[serde(flatten)]` would buffer every line before decoding it.
impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Line;

        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum First {
            At,
        }

        impl<'de> Visitor<'de> for Line {
            type Value = Record;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("`at`, then one event")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
                let (First::At, at) = map.next_entry()?.ok_or_else(|| A::Error::missing_field("at"))?;
                Ok(Record { at, event: Event::deserialize(MapAccessDeserializer::new(map))? })
            }
        }

        deserializer.deserialize_map(Line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUN: &str =
        r#"{"at":0,"run":{"format":1,"id":"x","scenario":"a","variant":null,"seed":1,"rollproof":"0","started":""}}"#;

    fn read_text(rest: &str) -> Result<usize, String> {
        read(format!("{RUN}\n{rest}").as_bytes()).map(|records| records.events.len()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_cut_last_line_is_left_out() {
        assert_eq!(read_text("{\"at\":1,\"stage\":\"booting\"}\n{\"at\":2,\"sta"), Ok(2));
    }

    #[test]
    fn damage_in_the_middle_names_its_line() {
        assert_eq!(read_text("{\"at\":1,\"sta\n{\"at\":2,\"stage\":\"booting\"}\n").unwrap_err(), "line 2 is damaged");
        assert!(
            read_text("{\"at\":2,\"stage\":\"booting\"}\n{\"at\":1,\"stage\":\"booting\"}")
                .unwrap_err()
                .contains("line 3")
        );
    }

    #[test]
    fn a_newer_format_says_so() {
        let error = read(RUN.replace("\"format\":1", "\"format\":3").as_bytes()).unwrap_err();
        assert!(error.to_string().contains("upgrade rollproof"));
    }

    #[test]
    fn an_endless_line_is_refused() {
        let endless = std::io::BufReader::new(std::io::repeat(b'x'));
        assert_eq!(read(endless).unwrap_err().to_string(), "line 1 is longer than 64 MiB");
    }
}
