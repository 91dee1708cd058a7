//! Text that samples repeat all run long, such as a lease's holder.

use std::convert::Infallible;
use std::fmt;
use std::ops::Deref;

use internment::Intern;

/// Kept once in memory, however often it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(Intern<String>);

impl<T: AsRef<str>> From<T> for Word {
    fn from(text: T) -> Self {
        Self(Intern::from_ref(text.as_ref()))
    }
}

impl std::str::FromStr for Word {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl Deref for Word {
    type Target = String;

    fn deref(&self) -> &String {
        &self.0
    }
}

impl PartialEq<&str> for Word {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == *text
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

crate::serde_as_text!(Word);
