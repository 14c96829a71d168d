//! Who may feed and command: the sockets' owner and group.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tnsgate_loadgen::process::output_of;

use crate::simulated::rac;
use crate::site::{Running, Site, assert_says};
use crate::support::skip_unless_root;

const AGENT: u32 = 65534;
const OPERATOR: u32 = 65533;

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn sockets_and_state_are_closed_to_others() {
    let (_nodes, rac) = rac();
    let mut site = Site::start(&format!("{rac}[service.sales]"));
    site.run("stop service sales");
    site.proxy.restart().unwrap();
    let mode = |name| site.proxy.state_dir().join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!(["proxy.sock", "feed.sock", "agent.sock"].map(mode), [0o660; 3]);
    assert_eq!(["agent.json", "table.json"].map(|name| mode(name) & 0o027), [0; 2]);
}

#[test]
fn an_unprivileged_agent_feeds_a_root_proxy_and_only_its_group_commands() {
    if skip_unless_root() {
        return;
    }
    let (_nodes, rac) = rac();
    let mut site = Site::without_agent(&format!("{rac}[service.sales]"));
    let (config, state_dir) = (site.proxy.config_path(), site.proxy.state_dir());
    let home = config.parent().unwrap();
    // The build may be out of the other users' reach.
    let programs =
        ["tnsgate", "tnsgate-agent"].map(|name| site.proxy.binary().with_file_name(name));
    output_of(Command::new("install").args(programs).arg(home)).unwrap();
    chmod(home, 0o755);
    chmod(&config, 0o644);
    let run = |user, group, line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(home.join(words.next().unwrap()));
        command.args(words).arg("--config").arg(&config).uid(user).gid(group);
        Running::start(command)
    };

    // Even in a directory that is open to all, the socket keeps a stranger's agent out.
    chmod(&state_dir, 0o1777);
    run(AGENT, AGENT, "tnsgate-agent").await_words("feed.sock: Permission denied");
    assert!(site.proxy.status().unwrap()["agent"].is_null());

    chown(&state_dir, None, Some(AGENT)).unwrap();
    chmod(&state_dir, 0o3770);
    site.proxy.restart().unwrap();
    let agent = run(AGENT, AGENT, "tnsgate-agent");
    agent.await_words("the proxy routes by table");
    run(OPERATOR, AGENT, "tnsgate stop service sales --instance i1 --wait").succeeds();
    assert_eq!(site.reached("sales").unwrap(), "i2");

    chmod(&state_dir, 0o3775);
    for line in ["tnsgate start service sales", "tnsgate status"] {
        assert_says(run(OPERATOR, OPERATOR, line).fails(), "Permission denied");
    }
    assert_eq!(site.placement("sales"), ["i2"]);
}
