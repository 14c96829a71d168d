//! Reading a CONNECT, and sending it on.

use tnsgate_tns::{Connect, ConnectError, ConnectReader, MAX_DESCRIPTOR};

use crate::packets::{self, CALLERS, MODERN};
use crate::{every_cut, feed};

const TEXT: &str = "(DESCRIPTION=(CONNECT_DATA=(SERVICE_NAME=sales)(CID=(PROGRAM=app))))";

pub fn read<'p>(
    pieces: impl IntoIterator<Item = &'p [u8]>,
) -> (Result<Option<Connect>, ConnectError>, Vec<u8>) {
    let mut reader = ConnectReader::default();
    feed(pieces, |input| reader.read(input))
}

pub fn whole(bytes: &[u8]) -> Connect {
    read([bytes]).0.unwrap().unwrap()
}

#[test]
fn every_form_is_read_however_it_is_cut_and_early_bytes_stay() {
    let (start, end) = TEXT.as_bytes().split_at(20);
    for caller in CALLERS {
        for form in [
            caller.inline(TEXT),
            caller.in_data(TEXT, 8182),
            caller.in_data(TEXT, 7),
            [caller.announcing(TEXT.len(), start), packets::data(end)].concat(),
            // TCP Fast Open.
            [TEXT.into(), caller.inline(TEXT)].concat(),
        ] {
            for pieces in every_cut(&[&form[..], b"early"].concat()) {
                let (connect, rest) = read(pieces);
                assert_eq!(connect.unwrap().unwrap().descriptor(), TEXT, "{caller:?}");
                assert_eq!(rest, b"early");
            }
            assert_eq!(read([&form[..form.len() - 1]]).0, Ok(None));
        }
    }
}

#[test]
fn only_the_urgent_bits_change() {
    for caller in CALLERS {
        for sent in [caller, caller.urgent()] {
            let inline = whole(&sent.inline(TEXT));
            assert_eq!(inline.offers_urgent_data(), sent.urgent);
            assert_eq!(inline.encode(false), caller.inline(TEXT));
            assert_eq!(whole(&sent.in_data(TEXT, 8182)).encode(false), caller.in_data(TEXT, 8182));
        }
    }
}

#[test]
fn byte_73_is_text_when_the_offset_is_under_74() {
    for caller in &CALLERS[..3] {
        let sent = caller.urgent().inline([b'a'; 60]);
        assert_eq!((sent[73], whole(&sent).encode(false)[73]), (b'a', b'a'));
    }
}

#[test]
fn the_redirect_flag_is_set_on_request_and_never_cleared() {
    let (first, second) = (MODERN.in_data(TEXT, 99), MODERN.redirected().in_data(TEXT, 99));
    assert!(!whole(&first).follows_redirect() && whole(&second).follows_redirect());
    assert_eq!(whole(&first).encode(true), second);
    assert_eq!(whole(&second).encode(false), second);
}

#[test]
fn a_new_descriptor_goes_where_drivers_put_one_of_its_length() {
    let connect = whole(&MODERN.inline(TEXT));
    let encoded = |len| connect.with_descriptor(vec![b'x'; len]).map(|new| new.encode(false));
    assert_eq!(encoded(230).unwrap(), MODERN.inline([b'x'; 230]));
    for len in [231, 8182, 8183, MAX_DESCRIPTOR] {
        assert_eq!(encoded(len).unwrap(), MODERN.in_data(vec![b'x'; len], 8182));
    }
    assert_eq!(encoded(MAX_DESCRIPTOR + 1), Err(ConnectError::TooLong));
}

#[test]
fn a_long_inline_descriptor_and_a_checksum_are_taken() {
    let mut sent = MODERN.inline([b'x'; 1000]);
    sent[3] = 4;
    assert_eq!(whole(&sent).encode(false), sent);
}

#[test]
fn its_own_connect_offers_no_urgent_data() {
    let connect = Connect::new(TEXT).unwrap();
    let echoed = whole(&connect.encode(false));
    assert!(!connect.offers_urgent_data());
    assert_eq!(echoed.descriptor(), TEXT);
}

#[test]
fn a_stranger_is_known_by_its_fifth_byte() {
    // The second TLS record has a length that ends in CONNECT's type.
    let strangers: [&[u8]; 6] = [
        b"GET /",
        b"SSH-2",
        b"\x16\x03\x01\x02\x00",
        b"\x16\x03\x01\x02\x01",
        b"\0\x07\0\0\x01",
        b"\0\x20\0\0\x06",
    ];
    for stranger in strangers {
        let kind = if stranger[0] == 0x16 { ConnectError::Tls } else { ConnectError::NotOracleNet };
        assert_eq!(read([stranger]).0, Err(kind), "{stranger:?}");
    }
}

#[test]
fn lengths_that_disagree_are_an_error_at_once() {
    let with_offset = |offset: u16| {
        let mut packet = MODERN.inline(TEXT);
        packet[26..28].copy_from_slice(&offset.to_be_bytes());
        packet
    };
    let followed_by = |next| [MODERN.announcing(4, b""), next].concat();
    for bad in [
        packets::packet(packets::CONNECT, 0, &[0; 10]),
        with_offset(27),
        with_offset(500),
        followed_by(packets::data(b"12345")),
        followed_by(packets::data(b"")),
        followed_by(packets::packet(packets::DATA, 0, b"")),
        followed_by(packets::RESEND.into()),
    ] {
        assert_eq!(read([&bad[..]]).0, Err(ConnectError::BadLengths), "{bad:?}");
    }
}

#[test]
fn bare_text_has_an_end() {
    assert_eq!(read([b'('; MAX_DESCRIPTOR + 1].chunks(1000)).0, Err(ConnectError::TooLong));
}
