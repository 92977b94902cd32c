//! The routes, called as a forge, a browser and Prometheus call them.

use axum::body::{Body, to_bytes};
use axum::http::Request;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::Notify;
use tower::ServiceExt;

use super::webhook::{FETCH_INTERVAL, FORGIVENESS, LARGEST_BODY, MOST_FAILURES, PROMPT_FETCHES};
use super::*;
use crate::model::Current;
use crate::sim::{CONTAINERS, Sim};

/// The example in GitHub's guide to validating deliveries.
const SECRET: &str = "It's a Secret to Everybody";
const PAYLOAD: &str = "Hello, World!";
const DIGITS: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

struct Frozen;

impl Clock for Frozen {
    fn now(&self) -> Timestamp {
        "2026-12-19T02:20:00Z".parse().unwrap()
    }
}

struct Server {
    routes: Router,
    fetch_now: Arc<Notify>,
}

impl Server {
    fn new(edit: impl FnOnce(&mut Current)) -> Self {
        let text = include_str!("../../../tests/fixtures/v1/current.yml");
        let mut current = crate::current::parse(text).unwrap();
        edit(&mut current);
        let latest = Some(Arc::new(current));
        let (_, health) = watch::channel(Health { latest, ..Health::default() });
        let fetch_now = Arc::<Notify>::default();
        let webhook = Webhook::new(format!("{SECRET}\r\n").as_bytes(), fetch_now.clone()).unwrap();
        let site = Site { health, poll: Duration::from_secs(15), clock: Arc::new(Frozen) };
        Self { routes: routes(site, Some(webhook)), fetch_now }
    }

    async fn get(&self, path: &str) -> (u16, String) {
        let request = Request::get(path).body(Body::empty()).unwrap();
        let (head, body) = self.routes.clone().oneshot(request).await.unwrap().into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        (head.status.as_u16(), String::from_utf8(body.into()).unwrap())
    }

    async fn deliver(&self, header: &str, value: &str, body: impl Into<Body>) -> u16 {
        let request = Request::post("/webhook").header(header, value).body(body.into()).unwrap();
        self.routes.clone().oneshot(request).await.unwrap().status().as_u16()
    }

    async fn has_fetched_after(&self, delay: Duration) -> bool {
        tokio::time::sleep(delay + Duration::from_millis(5)).await;
        self.fetch_now.notified().now_or_never().is_some()
    }
}

#[tokio::test(start_paused = true)]
async fn each_forges_proof_triggers_a_fetch() {
    let github = format!("sha256={DIGITS}");
    for (header, value) in [
        ("X-Hub-Signature-256", &*github),
        ("X-Gitea-Signature", DIGITS),
        ("X-Gitlab-Token", SECRET),
    ] {
        let server = Server::new(|_| {});
        assert_eq!(server.deliver(header, value, PAYLOAD).await, 202, "{header}");
        assert!(server.has_fetched_after(Duration::ZERO).await, "{header}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_or_missing_proof_triggers_nothing() {
    let (server, github) = (Server::new(|_| {}), format!("sha256={DIGITS}"));
    for (header, value, body) in [
        ("X-Hub-Signature-256", &*github, "Hello, World?"),
        ("X-Hub-Signature-256", &github[..39], PAYLOAD),
        ("X-Hub-Signature-256", "sha256=", PAYLOAD),
        ("X-Gitea-Signature", "not hex", PAYLOAD),
        ("X-Gitlab-Token", &SECRET[..10], PAYLOAD),
        ("X-Gitlab-Token", "", PAYLOAD),
        ("X-Other", SECRET, PAYLOAD),
    ] {
        assert_eq!(server.deliver(header, value, body).await, 401, "{header}: {value}");
    }
    assert_eq!(server.get("/webhook").await.0, 405);
    assert!(!server.has_fetched_after(FETCH_INTERVAL).await);
    assert!(Webhook::new(b" \n", Arc::default()).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_large_body_is_refused_whether_or_not_it_tells_its_size() {
    let server = Server::new(|_| {});
    let large = vec![b' '; LARGEST_BODY as usize + 1];
    let endless = futures::stream::repeat_with(|| Ok::<_, std::io::Error>(vec![b' '; 1 << 20]));
    for body in [Body::from(large), Body::from_stream(endless)] {
        assert_eq!(server.deliver("X-Gitlab-Token", SECRET, body).await, 413);
    }
    assert!(!server.has_fetched_after(FETCH_INTERVAL).await);
}

#[tokio::test(start_paused = true)]
async fn a_few_deliveries_fetch_at_once_and_a_flood_shares_one_fetch_that_follows_it() {
    let server = Server::new(|_| {});
    for _ in 0..PROMPT_FETCHES {
        server.deliver("X-Gitlab-Token", SECRET, "").await;
        assert!(server.has_fetched_after(Duration::ZERO).await);
    }
    for _ in 0..100 {
        assert_eq!(server.deliver("X-Gitlab-Token", SECRET, "").await, 202);
    }
    assert!(!server.has_fetched_after(Duration::ZERO).await);
    assert!(server.has_fetched_after(FETCH_INTERVAL).await);
    assert!(!server.has_fetched_after(FETCH_INTERVAL * 10).await);
    server.deliver("X-Gitlab-Token", SECRET, "").await;
    assert!(server.has_fetched_after(Duration::ZERO).await);
}

#[tokio::test(start_paused = true)]
async fn repeated_wrong_tokens_shut_the_route_for_a_while() {
    let server = Server::new(|_| {});
    for _ in 0..MOST_FAILURES {
        assert_eq!(server.deliver("X-Gitlab-Token", "wrong", "").await, 401);
    }
    assert_eq!(server.deliver("X-Gitlab-Token", SECRET, "").await, 429);
    tokio::time::sleep(FORGIVENESS).await;
    assert_eq!(server.deliver("X-Gitlab-Token", SECRET, "").await, 202);
}

#[tokio::test]
async fn the_page_shows_the_orb_and_keeps_text_as_text() {
    let server = Server::new(|current| current.report.waits[0].reason = "<b a='1'>&\"".into());
    let (status, page) = server.get("/").await;
    assert_eq!(status, 200);
    for expected in [
        "<title>sample: blocked</title>",
        "Not ready: starting",
        "07490464 is rejected",
        "0 of 3 machines",
        "<td>web-1</td><td>&lt;b a=&#39;1&#39;&gt;&amp;&quot;</td>",
        "for 19 min; it needs attention",
        "1 upgrading",
    ] {
        assert!(page.contains(expected), "{expected} is not in {page}");
    }
}

#[tokio::test]
async fn the_metrics_tell_of_the_orb() {
    let backed_up = |it: &mut Current| {
        it.report.last_etcd_snapshot = Timestamp::from_second(1_700_000_000).ok();
    };
    let (_, text) = Server::new(backed_up).get("/metrics").await;
    for expected in [
        "orbkeeper_ready 0",
        r#"orbkeeper_status{status="blocked"} 1"#,
        r#"orbkeeper_status{status="converged"} 0"#,
        "orbkeeper_revision_rejected 1",
        r#"orbkeeper_machines{pool="web",phase="draining"} 1"#,
        r#"orbkeeper_machine_conditions{pool="control",condition="Outdated"} 1"#,
        r#"orbkeeper_plugin_state{plugin="dns",state="ready"} 1"#,
        "orbkeeper_waits_overdue 1",
        "orbkeeper_last_etcd_snapshot_timestamp_seconds 1700000000",
    ] {
        assert!(text.lines().any(|line| line == expected), "{expected} is not in {text}");
    }
}

#[tokio::test]
async fn the_alert_rules_name_only_metrics_that_exist() {
    let (_, text) = Server::new(|_| {}).get("/metrics").await;
    let rules = include_str!("../../../packaging/prometheus/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("orbkeeper_")).collect();
    assert!(!names.is_empty());
    for name in names {
        assert!(text.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
}

/// With `ORBKEEPER_PAGE` set, it saves the page there: docs/status-page.png is a picture of it.
#[tokio::test(start_paused = true)]
async fn the_page_follows_a_simulated_upgrade() {
    let workers = "nodes: 4, rollout: {maxUnavailable: 2}";
    let mut sim = Sim::converged(&CONTAINERS.replace("nodes: 2", workers)).await;
    sim.set("cluster.kubernetes", "1.33.4");
    sim.until_effect("upgrade kubelet web-3").await;
    sim.pass(1).await;
    let page = page::render(&sim.bastion.health(), None, sim.now());
    if let Some(file) = std::env::var_os("ORBKEEPER_PAGE") {
        std::fs::write(file, &page).unwrap();
    }
    for expected in ["small: progressing", " upgrading", "Under way", "Done: uncordon web-1"] {
        assert!(page.contains(expected), "{expected} is not in {page}");
    }
}
