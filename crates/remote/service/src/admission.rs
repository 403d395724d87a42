//! Whether a provider can start a session. The provider decides by it, and the hub forecasts by it.

use ldgpu_link::Refusal;

/// A session's hold on a platform.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy {
    /// The platform's position among the provider's.
    pub platform: u32,
    /// No other session may use it.
    pub exclusive: bool,
}

/// What a provider can take.
#[derive(Clone, Copy, Debug)]
pub struct Capacity<'a> {
    /// The provider's name.
    pub provider: &'a str,
    /// The most sessions that it runs at once.
    pub limit: u32,
    /// It takes no new sessions.
    pub draining: bool,
}

impl Capacity<'_> {
    /// Why `wanted` cannot start beside the sessions that are `running`.
    pub fn obstacle(
        self,
        mut running: impl ExactSizeIterator<Item = Tenancy>,
        wanted: Tenancy,
    ) -> Option<Refusal> {
        let provider = || self.provider.to_owned();
        if self.draining {
            Some(Refusal::Draining(provider()))
        } else if running.len() >= self.limit as usize {
            Some(Refusal::Full(provider(), self.limit))
        } else {
            let clash = running.any(|held| held.excludes(wanted));
            clash.then(|| Refusal::InUse(provider()))
        }
    }
}

impl Tenancy {
    /// Whether the two cannot run at once.
    pub fn excludes(self, other: Self) -> bool {
        self.platform == other.platform && (self.exclusive || other.exclusive)
    }
}
