//! `report.html` in headless Chromium, which these tests need on the `PATH`.
#![cfg(test)]

mod common;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use common::{exits, without_engine};
use serde_json::{Value, json};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../reports/example");

/// Speaks the DevTools protocol over a pipe, so no port is opened.
struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    fn open(folder: &std::path::Path) -> Self {
        let start = "exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
                     --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1400,1200 --user-data-dir=profile \
                     --remote-debugging-pipe 3<&0 4>&1 </dev/null >chromium.log 2>&1";
        let mut command = Command::new("sh");
        command.args(["-c", start]).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut this = Self { process, messages, session: None, events: Vec::new() };
        let target = this.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        this.session =
            Some(this.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this.events.clear();
        this.call("Page.navigate", json!({"url": format!("file://{}/report.html", folder.display())}));
        while this.heard("Page.loadEventFired").is_empty()
            || this.ask("location.protocol + document.readyState") != "file:complete"
        {
            let event = this.next();
            this.events.push(event);
        }
        this
    }

    fn next(&self) -> Value {
        self.messages.recv_timeout(Duration::from_secs(120)).expect("no answer from `chromium`; is it installed?")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        let _ = write!(self.process.stdin.as_mut().unwrap(), "{request}\0");
        loop {
            let mut message = self.next();
            assert!(message.get("error").is_none(), "{method}: {message}");
            match message.get_mut("result") {
                Some(result) => return result.take(),
                None => self.events.push(message),
            }
        }
    }

    fn heard(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).collect()
    }

    fn ask(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer.get("exceptionDetails").is_none(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// Presses in the middle of an element, and lets go `by` pixels to the right.
    fn drag(&mut self, selector: &str, by: f64) {
        let place = self.ask(&format!("document.querySelector('{selector}').getBoundingClientRect().toJSON()"));
        let middle = |start: &str, size: &str| place[start].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0;
        for (kind, shift) in [("mousePressed", 0.0), ("mouseMoved", by), ("mouseReleased", by)] {
            let (x, y) = (middle("x", "width") + shift, middle("y", "height"));
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    fn seconds_shown(&mut self) -> f64 {
        self.ask("shown.textContent.split(' to ').map(parseFloat).reduce((from, to) => to - from)").as_f64().unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends, with its helpers, when its pipe does.
        drop(self.process.stdin.take());
        if self.messages.recv_timeout(Duration::from_secs(10)).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

#[test]
fn the_page_loads_cleanly_zooms_and_opens_a_violation() {
    let folder = tempfile::tempdir().unwrap();
    exits(0, Command::new("cp").args(["-r", &format!("{EXAMPLE}/."), "."]).current_dir(&folder));
    std::fs::remove_file(folder.path().join("report.html")).unwrap();
    // The example keeps one log, which stands in here for those that the page opens.
    let kept = std::fs::read(folder.path().join("logs/cp-3/etcd.log")).unwrap();
    for node in ["cp-1", "cp-2", "cp-3"].map(|node| folder.path().join("logs").join(node)) {
        std::fs::create_dir_all(&node).unwrap();
        ["etcd.log", "kube-apiserver.log"].iter().for_each(|log| std::fs::write(node.join(log), &kept).unwrap());
    }
    exits(0, without_engine(&["report", "."]).current_dir(&folder));
    let mut browser = Browser::open(folder.path());
    assert!(
        browser.ask("document.querySelector('h1').innerText").as_str().unwrap().to_lowercase().contains("violated")
    );

    let at_first = browser.seconds_shown();
    assert_eq!(browser.ask("document.querySelectorAll('#cause-log[open] mark').length"), 1);
    assert_ne!(browser.ask("document.querySelectorAll('.column.slow').length"), 0);
    browser.drag("#zoom-reset", 0.0);
    let whole = browser.seconds_shown();
    assert!(at_first < whole, "{at_first} of {whole}");
    browser.drag("#zoom-in", 0.0);
    assert!((browser.seconds_shown() - whole / 2.0).abs() < 0.1);
    browser.drag("#zoom-reset", 0.0);
    browser.drag("#timeline svg", 100.0);
    assert!(browser.seconds_shown() < whole / 5.0);
    browser.drag("#zoom-reset", 0.0);

    assert_eq!(browser.ask("document.querySelectorAll('.violation[open]').length"), 0);
    assert_eq!(browser.ask("document.querySelectorAll('details.violation').length"), 2);
    browser.drag("[data-opens=\"1\"] rect", 0.0);
    let log = browser.ask("document.querySelector('.violation[open] .log').innerText");
    assert!(
        log.as_str().unwrap().contains("the violation begins") && log.as_str().unwrap().lines().count() > 5,
        "{log}"
    );

    for complaint in ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"] {
        assert_eq!(browser.heard(complaint), [] as [&Value; 0]);
    }
    let urls = browser
        .heard("Network.requestWillBeSent")
        .into_iter()
        .filter_map(|entry| entry["params"]["request"]["url"].as_str());
    assert_eq!(urls.filter(|url| !url.starts_with("data:")).count(), 1);
}
