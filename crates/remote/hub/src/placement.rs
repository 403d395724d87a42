//! The order in which platforms are offered: free before taken, then the least loaded.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ldgpu_link::Offer;
use ldgpu_link::keys::ProviderId;
use ldgpu_service::{Capacity, Tenancy};

use crate::directory::{Directory, Provider, Running};

/// How long a program may take between listing platforms and using the first.
const CLAIM_LIFETIME: Duration = Duration::from_secs(3);

/// Counts as load on a platform that a client is about to choose, so that programs which start
/// together spread out. It lapses when the client asks for something else or hangs up.
pub(crate) struct Claim {
    platform: (ProviderId, u32),
    made: Instant,
    holder: Weak<()>,
}

impl Directory {
    /// The platforms that take sessions, the best first.
    pub(crate) fn offers(&mut self, api: Option<&str>, exclusive: bool) -> Vec<Offer> {
        let live = |claim: &Claim| claim.holder.strong_count() > 0;
        self.claims
            .retain(|claim| live(claim) && claim.made.elapsed() < CLAIM_LIFETIME);
        let open = self.providers.iter().filter(|(_, p)| !p.details.draining);
        let mut offers: Vec<_> = open
            .flat_map(|(id, p)| p.offers(*id, api, exclusive))
            .collect();
        offers.sort_by_cached_key(|offer| {
            let platform = (offer.provider_id, offer.index);
            let claims = self
                .claims
                .iter()
                .filter(|c| c.platform == platform)
                .count();
            let devices = &offer.platform.devices;
            let load = (offer.sessions as usize + claims) * 1024 / devices.len().max(1);
            let slow = devices.iter().all(|device| device.kind == "CPU");
            (
                offer.obstacle.is_some(),
                load,
                slow,
                offer.provider.clone(),
                offer.index,
            )
        });
        offers
    }

    /// Claims the platform of `offer` for as long as the result is kept.
    pub(crate) fn claim(&mut self, offer: &Offer) -> Arc<()> {
        let holder = Arc::new(());
        self.claims.push(Claim {
            platform: (offer.provider_id, offer.index),
            made: Instant::now(),
            holder: Arc::downgrade(&holder),
        });
        holder
    }
}

impl Provider {
    fn offers(&self, id: ProviderId, api: Option<&str>, exclusive: bool) -> Vec<Offer> {
        let capacity = Capacity {
            provider: &self.details.name,
            limit: self.details.session_limit,
            draining: self.details.draining,
        };
        let running = self.sessions.values().map(Running::tenancy);
        let held: Vec<_> = running
            .chain(self.opening.values().map(|o| o.tenancy))
            .collect();
        let platforms = self.details.platforms.iter().zip(0..);
        let wanted = platforms.filter(|(platform, _)| api.is_none_or(|api| api == platform.api));
        let offers = wanted.map(|(platform, index)| {
            let tenancy = Tenancy {
                platform: index,
                exclusive,
            };
            Offer {
                provider: self.details.name.clone(),
                index,
                platform: platform.clone(),
                sessions: held.iter().map(|t| u32::from(t.platform == index)).sum(),
                obstacle: capacity.obstacle(held.iter().copied(), tenancy),
                direct: !self.details.addresses.is_empty(),
                provider_id: id,
            }
        });
        offers.collect()
    }
}
