//! `/webhook`: a forge's word that something was pushed. It brings a fetch forward, and no more.
//!
//! The body is never parsed or kept, so a replayed delivery costs one fetch at worst.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use futures::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) const LARGEST_BODY: u64 = 5 << 20;
/// Our own pushes are delivered too, and must not make a person's push wait.
pub(super) const PROMPT_FETCHES: u32 = 10;
/// The pace after those. Deliveries in between share a fetch: forges turn off a hook that is refused.
pub(super) const FETCH_INTERVAL: Duration = Duration::from_secs(1);
/// After this many wrong deliveries, one more is looked at every `FORGIVENESS`.
pub(super) const MOST_FAILURES: u32 = 20;
pub(super) const FORGIVENESS: Duration = Duration::from_secs(3);

type Answer = (StatusCode, &'static str);

const ACCEPTED: Answer = (StatusCode::ACCEPTED, "a fetch follows\n");
const UNAUTHORIZED: Answer =
    (StatusCode::UNAUTHORIZED, "no valid signature or token; check the webhook's secret\n");
const TOO_LARGE: Answer = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 5 MiB\n");
const TOO_MANY: Answer = (StatusCode::TOO_MANY_REQUESTS, "too many wrong deliveries; try later\n");
const CUT_SHORT: Answer = (StatusCode::BAD_REQUEST, "the body was cut short\n");

pub struct Webhook {
    keyed: Hmac<Sha256>,
    /// Tokens are compared through their MACs, which takes the same time whatever they are.
    mac_of_secret: Vec<u8>,
    fetch_now: Arc<Notify>,
    pace: Mutex<Pace>,
}

struct Pace {
    /// Of the last fetch that was asked for. It may lie ahead.
    fetch_at: Option<Instant>,
    /// When all fetches so far would be over, had they come at the slow pace.
    rested_at: Instant,
    /// When all failures so far will have been forgiven.
    forgiven_at: Instant,
}

impl Webhook {
    /// Space around the secret, such as a file's last newline, is no part of it.
    pub fn new(secret: &[u8], fetch_now: Arc<Notify>) -> Result<Self> {
        let secret = secret.trim_ascii();
        ensure!(!secret.is_empty(), "it is empty; fill it with `openssl rand -hex 32`");
        let keyed = Hmac::<Sha256>::new_from_slice(secret)?;
        let mac_of_secret = keyed.clone().chain_update(secret).finalize().into_bytes().to_vec();
        let now = Instant::now();
        let pace = Mutex::new(Pace { fetch_at: None, rested_at: now, forgiven_at: now });
        Ok(Self { keyed, mac_of_secret, fetch_now, pace })
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn check(&self, headers: &HeaderMap, body: Body) -> Result<(), Answer> {
        if body.size_hint().lower() > LARGEST_BODY {
            return Err(TOO_LARGE);
        }
        let (mut mac, mut size) = (self.keyed.clone(), 0);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| CUT_SHORT)?;
            size += chunk.len() as u64;
            if size > LARGEST_BODY {
                return Err(TOO_LARGE);
            }
            mac.update(&chunk);
        }

        let header = |name| headers.get(name).map(|value| value.as_bytes());
        let signature = header("x-hub-signature-256")
            .and_then(|value| value.strip_prefix(b"sha256="))
            .or(header("x-gitea-signature"));
        let is_genuine = match (signature, header("x-gitlab-token")) {
            (Some(digits), _) => hex::decode(digits).is_ok_and(|it| mac.verify_slice(&it).is_ok()),
            (None, Some(token)) => {
                self.keyed.clone().chain_update(token).verify_slice(&self.mac_of_secret).is_ok()
            }
            (None, None) => false,
        };
        is_genuine.then_some(()).ok_or(UNAUTHORIZED)
    }

    fn fetch_soon(&self) {
        let (now, mut pace) = (Instant::now(), self.pace());
        if pace.fetch_at.is_some_and(|ahead| ahead > now) {
            return;
        }
        let backlog = pace.rested_at.saturating_duration_since(now);
        let at = now + backlog.saturating_sub(FETCH_INTERVAL * (PROMPT_FETCHES - 1));
        (pace.fetch_at, pace.rested_at) = (Some(at), now + backlog + FETCH_INTERVAL);
        if at == now {
            return self.fetch_now.notify_one();
        }
        let fetch_now = self.fetch_now.clone();
        tokio::spawn(async move {
            tokio::time::sleep_until(at).await;
            fetch_now.notify_one();
        });
    }
}

pub async fn receive(State(hook): State<Arc<Webhook>>, headers: HeaderMap, body: Body) -> Answer {
    if hook.pace().forgiven_at > Instant::now() + FORGIVENESS * (MOST_FAILURES - 1) {
        return TOO_MANY;
    }
    match hook.check(&headers, body).await {
        Ok(()) => {
            hook.fetch_soon();
            ACCEPTED
        }
        Err(refusal) => {
            tracing::warn!("refused a webhook delivery: {}", refusal.1.trim_end());
            let mut pace = hook.pace();
            pace.forgiven_at = pace.forgiven_at.max(Instant::now()) + FORGIVENESS;
            refusal
        }
    }
}
