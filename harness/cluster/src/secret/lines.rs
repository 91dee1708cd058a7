//! Hides a private key that comes a line at a time.

use std::borrow::Cow;

use super::Secrets;

/// Hides the secrets of a text that comes some lines at a time.
#[derive(Default)]
pub struct LineRedactor {
    /// What has come so far of a key that is yet to end.
    key: Option<String>,
}

impl LineRedactor {
    pub fn redact<'a>(&mut self, secrets: &Secrets, lines: &'a str) -> Cow<'a, str> {
        const EDGE: &str = "PRIVATE KEY-----";
        if self.key.is_none() && !lines.contains(EDGE) {
            return secrets.hide(lines);
        }
        let mut kept = String::new();
        for line in lines.split_inclusive('\n') {
            // Each line may begin with a time, or the name of who printed it.
            let (whole, is_end) = (line.trim(), line.contains("-----END"));
            let prefix = whole.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
            let is_base64 = prefix.is_empty() || whole.len() - prefix.len() >= 20 || whole.ends_with('=');
            if let Some(key) = self.key.as_mut().filter(|_| is_base64 && !is_end) {
                *key += &whole[prefix.len()..];
                continue;
            }
            if let Some(key) = self.key.take() {
                kept += &(secrets.placeholder(&key) + "\n");
                if is_end {
                    continue;
                }
            }
            let opening =
                line.rfind("-----BEGIN").filter(|_| line.trim_end().ends_with(EDGE) && !line.contains("-END"));
            self.key = opening.map(|at| line[at..].to_owned());
            kept += &line[..opening.unwrap_or(line.len())];
        }
        secrets.hide(&kept).into_owned().into()
    }
}
