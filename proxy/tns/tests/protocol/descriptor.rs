//! The grammar of `(KEY=value)` text.

use tnsgate_tns::MAX_DESCRIPTOR;
use tnsgate_tns::descriptor::{Descriptor, Node, SyntaxError};

/// The tree as `KEY[child child]` and `KEY<value>`.
pub fn outline(text: impl AsRef<[u8]>) -> Result<String, SyntaxError> {
    fn show(node: Node) -> String {
        let [key, value] = [node.key(), node.value()].map(String::from_utf8_lossy);
        match &node.children().map(show).collect::<Vec<_>>()[..] {
            [] => format!("{key}<{value}>"),
            children => format!("{key}[{}]", children.join(" ")),
        }
    }
    Descriptor::parse(text.as_ref()).map(|descriptor| show(descriptor.root()))
}

#[test]
fn well_formed_text_gives_its_tree() {
    for (text, tree) in [
        ("(A=(B=1)(C=(D=2))(E=))", "A[B<1> C[D<2>] E<>]"),
        ("\n\t( A =\r\n (B = one two ) \t(C=\n) )\n", "A[B<one two> C<>]"),
        ("(A=1)\0", "A<1>"),
        ("(A=k=v, /+@?$==)", "A<k=v, /+@?$==>"),
        ("(A=venté日)", "A<venté日>"),
        ("(A=(B=1)(B=2))", "A[B<1> B<2>]"),
        ("(A=((K=1)(S=2))(B=3))", "A[[K<1> S<2>] B<3>]"),
        (r#"(A=(B=" x)(" )(C='y"'))"#, r#"A[B< x)(> C<y">]"#),
        ("(A=(USER=o'neil)(HOST='h)(B=1))", "A[USER<o'neil> HOST<'h> B<1>]"),
        (r"(A=C:\Program Files (x86)\a.exe)", r"A<C:\Program Files (x86)\a.exe>"),
        (r"(A=(B=C:\app\)(C=1))", r"A[B<C:\app\> C<1>]"),
        (r"(A=(B=x\)y)(C=1))", r"A[B<x\)y> C<1>]"),
        (r#"(A="x\")y")"#, r#"A<x\")y>"#),
    ] {
        assert_eq!(outline(text).as_deref(), Ok(tree), "{text}");
    }
}

#[test]
fn malformed_text_is_an_error() {
    use SyntaxError::{AmbiguousBackslash, Stray, Unbalanced};
    for (text, error) in [
        ("", Unbalanced),
        ("(A=1", Unbalanced),
        ("(A=(B=a (b)(C=1))", Unbalanced),
        ("A=1", Stray(0)),
        ("(A)", Stray(2)),
        ("(A B=1)", Stray(3)),
        ("(A=1))", Stray(5)),
        ("(A=1)(B=2)", Stray(5)),
        ("(A=(B=1)x)", Stray(8)),
        (r"(A=(B=x\)(C=y\(z)))", AmbiguousBackslash),
    ] {
        assert_eq!(outline(text), Err(error), "{text}");
    }
}

#[test]
fn nothing_hides_behind_a_nul() {
    for text in ["(A=x\0y)", "(A=\"x\0y\")", "(A=1)\0(B=2)", "(A=x\\\0y\\))", "(A='x\\\0\\'')"] {
        assert!(matches!(outline(text), Err(SyntaxError::Stray(_))), "{text:?}");
    }
}

#[test]
fn keys_are_case_blind_and_found_by_path() {
    let tree = Descriptor::parse(b"(d=(Cid=(host=client))(HOST=server))").unwrap();
    assert_eq!(tree.root().child("host").unwrap().value(), b"server");
    assert_eq!(tree.root().child("CID").unwrap().child("HOST").unwrap().value(), b"client");
    assert_eq!(tree.find("Host").unwrap().value(), b"client");
    assert!(tree.find("HOS").is_none());
}

#[test]
fn depth_stops_at_32() {
    let nested = |open: &str, depth: usize| {
        outline(format!("{}(A=1){}", open.repeat(depth - 1), ")".repeat(depth - 1)))
    };
    for open in ["(A=", "("] {
        assert!(nested(open, 32).is_ok());
        assert_eq!(nested(open, 33), Err(SyntaxError::TooDeep));
        assert_eq!(nested(open, 16_000), Err(SyntaxError::TooDeep));
    }
}

#[test]
fn length_stops_at_what_a_connect_can_announce() {
    let widest = format!("(AB={})", "(K=1)".repeat(13_106));
    assert_eq!(widest.len(), MAX_DESCRIPTOR);
    assert_eq!(Descriptor::parse(widest.as_bytes()).unwrap().root().children().count(), 13_106);
    assert_eq!(outline(widest + " "), Err(SyntaxError::TooLong));
}
