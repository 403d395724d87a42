//! Why recent sessions ended, for the clients that come back to ask.

use std::collections::VecDeque;

use ldgpu_link::keys::Token;

const KEPT: usize = 1024;
const REASON_LIMIT: usize = 512;

/// The latest endings. Its memory is bounded.
#[derive(Debug, Default)]
pub struct Endings(VecDeque<(Token, String)>);

impl Endings {
    /// Notes that `session` ended for `reason`.
    pub fn record(&mut self, session: Token, reason: &str) {
        if self.0.len() == KEPT {
            self.0.pop_back();
        }
        let reason = &reason[..reason.floor_char_boundary(REASON_LIMIT)];
        self.0.push_front((session, reason.to_owned()));
    }

    /// Why `session` ended, if that is remembered.
    pub fn reason(&self, session: Token) -> Option<String> {
        let ending = self.0.iter().find(|(token, _)| *token == session);
        ending.map(|(_, reason)| reason.clone())
    }

    /// Why `session` is not among those that `provider` runs.
    pub fn explain(&self, session: Token, provider: &str) -> String {
        let unknown = || format!("provider {provider} does not know the session");
        self.reason(session).unwrap_or_else(unknown)
    }

    /// All of them, oldest first.
    pub fn to_vec(&self) -> Vec<(Token, String)> {
        self.0.iter().rev().cloned().collect()
    }
}
