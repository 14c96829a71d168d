//! What a new table keeps of the old one.

use tnsgate_routing::{Lease, Table};

use crate::{NOW, instance, offers, parse, table};

const FILE: &str = "[service.s]\n[database.d.instances]\na = 'a:1'\nb = 'b:1'";

#[test]
fn counts_and_health_carry_over() {
    let old = table(FILE);
    let session = Lease::new(&instance(&old, "a").instance);
    instance(&old, "b").endpoint.failed(NOW);
    let new = Table::build(&parse(&format!("{FILE}\nc = 'c:1'")), Some(&old));
    assert_eq!((old.version, new.version), (1, 2));
    drop(old);
    assert_eq!(offers(&new, "(SERVICE_NAME=s)").unwrap(), ["d/c", "d/a", "d/b"]);
    drop(session);
    assert_eq!(instance(&new, "a").instance.sessions(), 0);
}

#[test]
fn an_instance_that_moves_keeps_its_count_and_not_its_health() {
    let old = table(FILE);
    let _session = Lease::new(&instance(&old, "a").instance);
    instance(&old, "a").endpoint.failed(NOW);
    let new = Table::build(&parse(&FILE.replace("a:1", "a:2")), Some(&old));
    let moved = instance(&new, "a");
    assert_eq!((moved.instance.sessions(), moved.endpoint.is_up()), (1, true));
}
