//! The error that reaches the user: what failed, why, and what to do about it.

use std::fmt::{self, Display};

/// A result whose error is fit to show to the user.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit status of a failure that is boks's own, not the tool's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    UnknownWorktree = 3,
    OtherIsolation = 5,
    Failure = 125,
    NotExecutable = 126,
    NotFound = 127,
}

/// What the machine refused, where boks has another way to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    /// Nothing has run yet, so the run can start over on another backend.
    Sandbox,
    /// A copy of the image can take its place.
    Overlay,
}

/// Reads as `cannot ACTION OBJECT: CAUSE`, with the fix as a hint.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    hints: Vec<String>,
    status: Status,
    refused: Option<Refused>,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            hints: Vec::new(),
            status: Status::Failure,
            refused: None,
        }
    }

    /// Adds a line that says how to fix it.
    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hints.push(hint.to_string());
        self
    }

    #[must_use]
    pub fn with_status(mut self, status: Status) -> Self {
        self.status = status;
        self
    }

    #[must_use]
    pub fn refusing(mut self, what: Refused) -> Self {
        self.refused = Some(what);
        self
    }

    pub fn refuses(&self, what: Refused) -> bool {
        self.refused == Some(what)
    }

    pub fn hints(&self) -> &[String] {
        &self.hints
    }

    pub fn status(&self) -> Status {
        self.status
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            // Many libraries already print their source in their own message.
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

/// Says which action an error belongs to.
pub trait Context<T> {
    /// Puts `action` (such as "cannot read FILE") in front of the cause.
    fn context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let mut error = error.into();
            error.message = format!("{}: {}", action(), error.message);
            error
        })
    }
}
