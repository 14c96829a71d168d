//! Standbys that lag, and standbys that are patched in turn.

use serde_json::json;

use crate::application::Application;
use crate::probed::Probed;
use crate::site::{Site, assert_says, file};
use crate::tools::skip_unless_python;

#[test]
fn reads_leave_a_standby_whose_lag_is_too_high_null_or_stale_and_return() {
    if skip_unless_python() {
        return;
    }
    let (mut app, east, west) =
        (Application::start(), Probed::primary("east"), Probed::standby("west"));
    let text = format!(
        "{east}{west}[service.reports]
        role = 'physical_standby'
        lag = '60s'
        failover_primary = true"
    );
    let site = Site::start(&text);
    let reader = app.open(&site, "reports", "west");
    let mut leaves_and_returns = |trouble| {
        west.set(trouble);
        site.await_placement("reports", &["east"]);
        app.assert_reaches(&site, "reports", "east");
        let why = site.run("explain reports");
        west.set(json!({"lag": 2}));
        site.await_placement("reports", &["west"]);
        app.assert_reaches(&site, "reports", "west");
        app.assert_on(reader, "west");
        why
    };
    assert_says(leaves_and_returns(json!({"lag": 3600})), "3600");
    assert_says(leaves_and_returns(json!({"lag": null})), "NULL");

    // Lag that stands at 2 s, with no redo arriving, is what a broken link looks like.
    site.proxy.reload(&file(&format!("lag_stale = '2s'\n{text}"))).unwrap();
    site.await_notice("reloaded");
    west.set(json!({"frozen": true}));
    site.await_report("explain reports", "stale");
    site.await_placement("reports", &["east"]);
    west.set(json!({"frozen": false}));
    site.await_placement("reports", &["west"]);
    app.assert_on(reader, "west");
}

#[test]
fn a_reader_farm_is_patched_one_standby_at_a_time_with_no_connect_lost() {
    if skip_unless_python() {
        return;
    }
    let (mut app, [one, two, spare]) =
        (Application::start(), ["one", "two", "spare"].map(Probed::standby));
    let site = Site::start(&format!(
        "{one}{two}{spare}[service.reports]
        role = 'physical_standby'
        preferred = ['one', 'two']
        available = ['spare']"
    ));
    let patch = |standby: &Probed, name: &str| {
        standby.crash();
        site.await_notice(&format!("the listener of {name}/{name} is down"));
        standby.set(json!({"listening": true}));
        site.await_notice(&format!("the listener of {name}/{name} answers again"));
    };
    site.run("stop service reports --database two");
    let report = app.open(&site, "reports", "one");
    site.run("start service reports --database two");
    app.start_loop(&site, "reports");

    let mut moving = site.begin("relocate service reports --old-db one --new-db spare --wait");
    moving.await_words("still open on one");
    assert_eq!(site.placement("reports"), ["spare", "two"]);
    app.await_loop_on("spare");
    app.assert_on(report, "one");
    assert!(!moving.has_ended());
    app.close(report);
    assert_says(moving.succeeds(), "0 sessions open on one");
    patch(&one, "one");
    assert_eq!(site.placement("reports"), ["spare", "two"], "nothing moves back by itself");

    site.run("relocate service -service reports -old_db two -new_db one -wait");
    patch(&two, "two");
    app.await_loop_on("one");
    site.run("relocate service reports --old-db spare --new-db two --wait");
    assert_eq!(site.placement("reports"), ["one", "two"]);
    app.await_loop_on("two");
    assert_eq!(app.stop_loop().failures, [""; 0]);
}
