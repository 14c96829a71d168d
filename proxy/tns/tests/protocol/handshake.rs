//! From CONNECT to its outcome.

use tnsgate_tns::{Handshake, HandshakeError, MAX_REDIRECTS, Step};

use crate::connect::whole;
use crate::packets::{self, MODERN, RESEND, address, redirect_in_data, redirect_inline};

const FIRST: &str = "(CONNECT_DATA=(SERVICE_NAME=sales))";
const SECOND: &str = "(CONNECT_DATA=(SERVICE_NAME=sales)(INSTANCE_NAME=i2))";

fn start() -> Handshake {
    Handshake::new(whole(&MODERN.urgent().inline(FIRST)))
}

fn answer(handshake: &mut Handshake, bytes: &[u8]) -> Result<Step, HandshakeError> {
    handshake.advance(&mut bytes.into())
}

fn dial() -> Result<Step, HandshakeError> {
    Ok(Step::Dial { host: "db".into(), port: 1522 })
}

#[test]
fn each_repeat_is_the_request_as_it_then_stands() {
    let mut handshake = start();
    assert_eq!(handshake.begin(), MODERN.inline(FIRST));
    assert_eq!(answer(&mut handshake, &RESEND), Ok(Step::Resend));
    assert_eq!(handshake.packets(), MODERN.inline(FIRST));

    assert_eq!(answer(&mut handshake, &redirect_inline(&address("db", 1522))), dial());
    assert_eq!(handshake.begin(), MODERN.redirected().inline(FIRST));

    let rewriting = redirect_in_data(&format!("{}\0{SECOND}", address("db", 1522)));
    assert_eq!(answer(&mut handshake, &rewriting), dial());
    assert_eq!(handshake.begin(), MODERN.redirected().inline(SECOND));
    assert_eq!(answer(&mut handshake, &RESEND), Ok(Step::Resend));
    assert_eq!(handshake.packets(), MODERN.redirected().inline(SECOND));
}

#[test]
fn an_accept_brings_what_followed_it() {
    let with_more = |urgent| [packets::accept(319, urgent), b"more".into()].concat();
    let accepted = Step::Accepted(with_more(false)[..].into());
    assert_eq!(answer(&mut start(), &with_more(true)), Ok(accepted));
}

#[test]
fn a_new_connection_forgets_half_an_answer() {
    let mut handshake = start();
    let half = &redirect_in_data(&address("db", 1522))[..10];
    assert_eq!(answer(&mut handshake, half), Ok(Step::Receive));
    handshake.begin();
    assert_eq!(answer(&mut handshake, &packets::refuse("(ERR=12516)")), Ok(Step::Refused(12516)));
}

#[test]
fn redirects_are_capped_in_all_and_resends_on_each_connection() {
    let redirect = redirect_inline(&address("db", 1522));
    let mut handshake = start();
    for _ in 0..MAX_REDIRECTS {
        handshake.begin();
        for _ in 0..4 {
            assert_eq!(answer(&mut handshake, &RESEND), Ok(Step::Resend));
        }
        assert_eq!(answer(&mut handshake, &RESEND), Err(HandshakeError::TooManyResends));
        assert_eq!(answer(&mut handshake, &redirect), dial());
    }
    assert_eq!(answer(&mut handshake, &redirect), Err(HandshakeError::TooManyRedirects));
}
