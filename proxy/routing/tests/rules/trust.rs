//! Which addresses may be dialled. Nothing here opens a socket.

use tnsgate_routing::trust::Forbidden::{Itself, LocalFromAfar, NotAllowed};
use tnsgate_routing::trust::{Forbidden, Host};

const OWN: &str = "192.0.2.1";
const FAR: &str = "192.0.2.9";

fn host(listener: &str) -> Host {
    Host { addresses: vec![OWN.parse().unwrap()], listeners: vec![listener.parse().unwrap()] }
}

fn follow(from: &str, target: &str, allow: Option<&str>) -> Result<(), Forbidden> {
    let allow = allow.map(|network| vec![network.parse().unwrap()]);
    host("0.0.0.0:1521").may_follow(
        from.parse().unwrap(),
        target.parse().unwrap(),
        allow.as_deref(),
    )
}

#[test]
fn the_proxy_never_dials_itself_under_any_spelling() {
    for (listener, target, verdict) in [
        ("0.0.0.0:1521", "192.0.2.1:1521", Err(Itself)),
        ("0.0.0.0:1521", "127.9.9.9:1521", Err(Itself)),
        ("0.0.0.0:1521", "[::ffff:192.0.2.1]:1521", Err(Itself)),
        ("127.0.0.1:1521", "0.0.0.0:1521", Err(Itself)),
        ("[::]:1521", "192.0.2.1:1521", Err(Itself)),
        ("[::1]:1521", "[::]:1521", Err(Itself)),
        ("0.0.0.0:1521", "192.0.2.1:1522", Ok(())),
        ("0.0.0.0:1521", "192.0.2.9:1521", Ok(())),
        ("0.0.0.0:1521", "[::1]:1521", Ok(())),
        ("192.0.2.1:1521", "127.0.0.1:1521", Ok(())),
    ] {
        assert_eq!(
            host(listener).may_dial(target.parse().unwrap()),
            verdict,
            "{listener} {target}"
        );
    }
}

#[test]
fn only_this_host_may_redirect_to_a_local_address() {
    for local in [
        "127.0.0.1:9",
        "0.0.0.0:9",
        "[::1]:9",
        "[::ffff:127.0.0.1]:9",
        "169.254.7.7:9",
        "[fe80::7]:9",
    ] {
        assert_eq!(follow(FAR, local, None), Err(LocalFromAfar), "{local}");
        assert_eq!(follow(OWN, local, None), Ok(()), "{local}");
        assert_eq!(follow("::1", local, None), Ok(()), "{local}");
    }
}

#[test]
fn redirect_allow_narrows_and_never_widens() {
    let allow = Some("198.51.100.0/24");
    assert_eq!(follow(FAR, "203.0.113.1:9", None), Ok(()));
    assert_eq!(follow(FAR, "203.0.113.1:9", allow), Err(NotAllowed));
    assert_eq!(follow(FAR, "[::ffff:198.51.100.1]:9", allow), Ok(()));
    assert_eq!(follow(FAR, "127.0.0.1:9", Some("0.0.0.0/0")), Err(LocalFromAfar));
    assert_eq!(follow(OWN, "127.0.0.1:1521", Some("0.0.0.0/0")), Err(Itself));
}
