#[test]
fn scratch() {
    use rollproof_core::history::*;
    use rollproof_scenario::{Choice, Source};
    for folder in std::env::var("FOLDERS").unwrap().split_whitespace() {
        let Ok(text) = std::fs::read_to_string(format!("{folder}/scenario.yaml")) else { continue };
        if !std::path::Path::new(&format!("{folder}/result.json")).exists() {
            continue;
        }
        println!("=== {folder}");

        let Ok(scenario) = Source::new("a", &text).resolve(&Choice::default(), |_| Vec::new()) else {
            println!("cannot load");
            continue;
        };
        let records =
            read(std::io::BufReader::new(std::fs::File::open(format!("{folder}/history.jsonl")).unwrap())).unwrap();
        let Event::Run(run) = &records.events[0].event else { panic!() };
        let result = crate::report::RunResult::new(&scenario, run, &records);
        let found: Vec<_> = result
            .invariants
            .iter()
            .filter_map(|i| {
                let v = i.violations.iter().min_by_key(|v| v.from)?;
                Some(serde_json::json!([i.name, v.from, v.to, v.culprit, v.what]))
            })
            .collect();
        std::fs::write(
            format!("/tmp/w/runs/cause-v-{}.json", folder.rsplit('/').next().unwrap()),
            serde_json::to_string(&found).unwrap(),
        )
        .unwrap();
        if let Some(cause) = result.cause {
            println!("{cause}\n  [{}] {}", result.outcome, cause.kind);
        }
    }
}
