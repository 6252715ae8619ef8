//! Hands the relay sockets that belong to the sandbox's network.

use std::os::fd::BorrowedFd;

use crate::error::Result;
use crate::plan::Plan;

pub enum Bridge {}

pub enum Running {}

impl Bridge {
    /// Before the clone. `None` if the plan has no links.
    pub fn prepare(_plan: &Plan) -> Result<Option<Self>> {
        Ok(None)
    }

    /// In init, with loopback up, before the tool starts.
    pub fn open_inside(&self) -> rustix::io::Result<()> {
        match *self {}
    }

    /// In init, which keeps this descriptor, and calls [`Self::answer`] when it is readable.
    pub fn requests(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    /// In init. An error ends the sandbox.
    pub fn answer(&self) -> rustix::io::Result<()> {
        match *self {}
    }

    /// In the supervisor, after the clone, with every signal blocked.
    pub fn start(&self) -> rustix::io::Result<Running> {
        match *self {}
    }
}

impl Running {
    /// Once the sandbox is gone. Gives the lines to tell the user.
    pub fn finish(self) -> Vec<String> {
        match self {}
    }
}
