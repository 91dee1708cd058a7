//! What the machine that runs rollproof is, and how it is set up.

/// The value of an environment variable. CI systems often set an unused one to nothing, so that counts as unset.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// This machine's processor, as Go and Debian name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
