fn main() -> std::process::ExitCode {
    rollproof::main()
}
