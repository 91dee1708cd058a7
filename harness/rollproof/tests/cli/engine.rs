//! How the engine is found and addressed, as a server on loopback sees it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use crate::common::rollproof;

/// Answers as an engine with nothing in it, and returns the paths that were asked for until the containers were listed.
fn serve(listener: &TcpListener) -> Vec<String> {
    let mut paths = Vec::<String>::new();
    while !paths.iter().any(|path| path.contains("/containers/json")) {
        let (mut connection, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path = head[0].split(' ').nth(1).unwrap().to_owned();
        let body = if path.ends_with("/version") { r#"{"ApiVersion": "1.44"}"# } else { "{}" };
        write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        paths.push(path);
    }
    paths
}

#[test]
fn an_engine_that_starts_late_is_waited_for_and_each_request_names_the_agreed_version() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = rollproof(&["clean"]);
    command.env("DOCKER_HOST", format!("tcp://{address}")).env_remove("DOCKER_TLS_VERIFY").env_remove("DOCKER_TLS");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("waiting for the engine"));
    let paths = serve(&TcpListener::bind(address).unwrap());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(paths[0] == "/version" && paths[1..].iter().all(|path| path.starts_with("/v1.44/")), "{paths:?}");
}
