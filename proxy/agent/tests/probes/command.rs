//! The command probe, and how programs are run.

use std::fs;

use tnsgate_loadgen::{Answer, Database};
use tnsgate_routing::config::Role;

use crate::rig::{OFTEN, Rig, database, simulated};

const PRIMARY: &str = r#"echo '{"role": "primary", "open_mode": "read write"}'"#;

/// Its probe is the shell script in the rig's file `script`.
fn scripted(rig: &Rig, listeners: &[&Database]) -> String {
    let addresses = Vec::from_iter(listeners.iter().map(|listener| listener.address()));
    let probe = format!("probe.command = ['sh', '{}']", rig.path("script").display());
    database("east", &addresses, &probe)
}

#[test]
fn learns_its_instance_and_no_password() {
    let (listener, mut rig) = (simulated(Answer::Accept), Rig::new());
    // Cargo sets the variable, which stands in for a password.
    let script = r#"printf '{"role": "TRUE CACHE", "open_mode": "READ ONLY", "host": "%s"}' \
        "$TNSGATE_DATABASE $TNSGATE_INSTANCE $TNSGATE_HOST:$TNSGATE_PORT ${CARGO_PKG_NAME-hidden}""#;
    rig.write("script", script);
    let east = OFTEN.to_owned() + &scripted(&rig, &[&listener]);
    let told = |secret| Some(format!("east east1 {} {secret}", listener.address()));
    rig.configure(&east);
    assert_eq!(rig.report("east1").host, told("tnsgate-agent"));

    let refusing = simulated(Answer::Refuse(12514));
    let login = "probe = { user = 'probe', password_env = 'CARGO_PKG_NAME' }";
    rig.configure(&(east.clone() + &database("west", &[refusing.address()], login)));
    assert_eq!(rig.report("east1").host, told("hidden"));
    rig.configure(&east);
    assert_eq!(rig.report("east1").host, told("hidden"));
}

#[test]
fn reports_how_a_command_went_wrong() {
    let (listener, mut rig) = (simulated(Answer::Accept), Rig::new());
    rig.configure(&(OFTEN.to_owned() + &scripted(&rig, &[&listener])));
    for (script, cause) in [
        (r"seq 9999 >&2; printf 'ORA-1\033[2J' >&2; exit 3", r"9999\nORA-1\u{1b}[2J"),
        ("exit 3", "exit status: 3"),
        ("yes", "printed more than"),
        ("cat", "empty"),
        ("echo SP2-0306", "no JSON object: SP2-0306"),
    ] {
        rig.write("script", script);
        rig.expect_failure("east1", cause);
    }
    rig.write("script", r#"echo '{"running": false}'"#);
    rig.expect_closed("east1", "not running");
    rig.configure(&database("east", &[listener.address()], "probe.command = ['./absent']"));
    rig.expect_failure("east1", "cannot be run");
}

#[test]
fn a_hung_command_is_killed_with_its_children() {
    let (listener, mut rig) = (simulated(Answer::Accept), Rig::new());
    let child = rig.path("child");
    rig.write("script", &format!("sleep 60 & echo $! >> {}; wait", child.display()));
    rig.configure(&format!("probe_timeout = '500ms'\n{}", scripted(&rig, &[&listener])));
    rig.expect_failure("east1", "killed after 500ms");
    rig.until(|| fs::read_to_string(&child).is_ok_and(|ids| ids.contains('\n')));
    let id = fs::read_to_string(&child).unwrap().lines().next().unwrap().to_owned();
    rig.until(|| fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty());
}

#[test]
fn hung_commands_starve_no_other() {
    let (listener, mut rig) = (simulated(Answer::Accept), Rig::new());
    rig.write("script", &format!("[ $TNSGATE_INSTANCE = east40 ] || exec sleep 60\n{PRIMARY}"));
    rig.configure(&format!("probe_timeout = '1h'\n{}", scripted(&rig, &[&listener; 40])));
    assert_eq!(rig.report("east40").role, Role::Primary);
}
