//! Execs a program whose wall clock follows a shift file. This is all of the crate's unsafe code.
//!
//! The launcher forks a tracer, and then execs the program, which so keeps its process id. At that exec the tracer maps
//! a replacement vDSO and the shift file into it, points `AT_SYSINFO_EHDR` at the replacement, and detaches.
#![expect(unsafe_code, reason = "machine code, fork, prctl and tgkill")]

use std::convert::Infallible;
use std::fs::File;
use std::io::{PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid};

use super::{PAGE, SETTING_BYTES, SKIPPED_AT, vdso};

const CODE_BYTES: usize = 512;
const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];

// Data to this program, and code to the other. It is `Shift::apply` for the two real-time clocks, and adds the time that
// was skipped to those and to the two monotonic ones.
std::arch::global_asm!(
    r#"
    .pushsection .rodata.rollproof_clock, "a"
    .globl ROLLPROOF_CLOCK_CODE
ROLLPROOF_CLOCK_CODE:
.Lclock_real:
    .quad 0

    .org {clock_gettime}
.Lclock_gettime:
    test edi, edi
    jz .Lclock_wall
    cmp edi, {coarse}
    je .Lclock_wall
    cmp edi, {monotonic}
    je .Lclock_monotonic
    cmp edi, {monotonic_coarse}
    je .Lclock_monotonic
    jmp [rip + .Lclock_real]
.Lclock_read:                           // the real time in r8, the skipped time in r10 and the file in r9; keeps rsi
    push rsi
    push rsi
    call [rip + .Lclock_real]
    pop rsi
    pop rsi
    imul r8, [rsi], 1000000000
    add r8, [rsi + 8]
    lea r9, [rip + .Lclock_real + {page}]
    movzx ecx, byte ptr [r9 + {skipped}]
    mov r10, [r9 + 8 * rcx + {skipped} + 8]
    ret
.Lclock_monotonic:
    call .Lclock_read
    xor eax, eax
    jmp .Lclock_sum
.Lclock_wall:
    call .Lclock_read
    movzx ecx, byte ptr [r9]
    imul ecx, ecx, {setting}
    lea r9, [r9 + rcx + {setting}]      // the current setting: offset, since, rate
    mov rax, r8
    sub rax, [r9 + 8]
    imul qword ptr [r9 + 16]
    shrd rax, rdx, 32
    add rax, [r9]
.Lclock_sum:
    add rax, r10
    xor edx, edx
    add rax, r8
    cmovs rax, rdx
    mov ecx, 1000000000
    div rcx
    mov [rsi], rax
    mov [rsi + 8], rdx
    xor eax, eax
    ret

.Lclock_now:                            // seconds in r8 and nanoseconds in rax; keeps rdi
    push rdi
    sub rsp, 24
    xor edi, edi
    mov rsi, rsp
    call .Lclock_gettime
    pop r8
    pop rax
    pop rdi
    pop rdi
    ret

    .org {gettimeofday}
    call .Lclock_now
    xor edx, edx
    mov ecx, 1000
    div rcx
    test rdi, rdi
    jz .Lclock_no_timeval
    mov [rdi], r8
    mov [rdi + 8], rax
.Lclock_no_timeval:
    xor eax, eax
    ret

    .org {time}
    call .Lclock_now
    mov rax, r8
    test rdi, rdi
    jz .Lclock_no_time
    mov [rdi], rax
.Lclock_no_time:
    ret

    .org {end}
    .popsection
    "#,
    clock_gettime = const vdso::CLOCK_GETTIME,
    gettimeofday = const vdso::GETTIMEOFDAY,
    time = const vdso::TIME,
    end = const CODE_BYTES,
    coarse = const libc::CLOCK_REALTIME_COARSE,
    monotonic = const libc::CLOCK_MONOTONIC,
    monotonic_coarse = const libc::CLOCK_MONOTONIC_COARSE,
    skipped = const SKIPPED_AT,
    page = const PAGE,
    setting = const SETTING_BYTES,
);

// SAFETY: the assembly above defines it as that many read-only bytes.
unsafe extern "C" {
    safe static ROLLPROOF_CLOCK_CODE: [u8; CODE_BYTES];
}

/// Go and tokio sleep for a length of real time, and look at their clocks again when a signal cuts that short. Go sends
/// this one to itself all the time, and a program that does not ask for it never sees it.
pub fn wake_threads(pid: u32) {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    for thread in threads.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()) {
        // SAFETY: it takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, libc::SIGURG) };
    }
}

/// To be called while the process has one thread.
pub fn launch(shift_file: &Path, argv: &[String]) -> Result<Infallible> {
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    // It stays open across the exec, for the tracer to map.
    let shift_file = open(shift_file, OFlag::O_RDONLY, Mode::empty())
        .with_context(|| format!("cannot open {}", shift_file.display()))?;
    let (target, (mut go, ready)) = (getpid(), std::io::pipe()?);
    // SAFETY: it takes no pointer. It lets a child trace us where Yama is on, and fails harmlessly elsewhere.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(target.as_raw().cast_unsigned()), 0, 0, 0) };
    // SAFETY: there is no other thread, so the children may do all that we may.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        // The tracer is a grandchild, so the program has no child to reap. It attaches before its parent exits.
        let (mut attached, tell) = std::io::pipe()?;
        // SAFETY: as above.
        if unsafe { fork() }?.is_child() {
            trace(target, shift_file.as_raw_fd() as u64, [ready, tell])
                .unwrap_or_else(|error| eprintln!("cannot move the clock: {error:#}"));
        } else {
            drop(tell);
            let _ = attached.read(&mut [0]);
        }
        std::process::exit(0);
    };
    drop(ready);
    waitpid(child, None)?;
    go.read_exact(&mut [0]).context("the tracer did not attach")?;
    Err(std::process::Command::new(program).args(arguments).exec()).with_context(|| format!("cannot run {program}"))
}

fn trace(target: Pid, shift_file: u64, waiting: [PipeWriter; 2]) -> Result<()> {
    // If the tracer fails, the program must not run on with the host's clock.
    ptrace::seize(target, Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL).context("ptrace is not allowed")?;
    waiting.into_iter().try_for_each(|mut pipe| pipe.write_all(&[0]))?;
    let exec = WaitStatus::PtraceEvent(target, Signal::SIGTRAP, libc::PTRACE_EVENT_EXEC);
    await_stop(target, exec, ptrace::cont)?;
    let stack = ptrace::getregs(target)?.rsp;
    // Out of the exec call, which would overwrite the registers that we set.
    step(target)?;

    let memory = File::options().read(true).write(true).open(format!("/proc/{target}/mem"))?;
    let (real_at, real) = kernel_vdso(target, &memory)?;
    let found =
        real.windows(2).position(|bytes| bytes == SYSCALL_INSTRUCTION).context("the vDSO makes no system call")?;
    let call = |number, arguments| system_call(target, real_at + found as u64, number, arguments);
    let (size, [read, write, execute]) =
        (vdso::size(&real), [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC].map(|flag| flag as u64));
    let at = call(
        libc::SYS_mmap,
        [0, size + PAGE, read | write, (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64, u64::MAX, 0],
    )?;
    memory.write_all_at(&vdso::replacement(&real, real_at, &ROLLPROOF_CLOCK_CODE, at)?, at)?;
    call(libc::SYS_mprotect, [at, size, read | execute, 0, 0, 0])?;
    call(libc::SYS_mmap, [at + size, PAGE, read, (libc::MAP_SHARED | libc::MAP_FIXED) as u64, shift_file, 0])?;
    call(libc::SYS_close, [shift_file, 0, 0, 0, 0, 0])?;
    memory.write_all_at(&at.to_ne_bytes(), vdso_pointer(&memory, stack)?)?;
    Ok(ptrace::detach(target, None)?)
}

/// Signals are passed on. A SIGSTOP takes effect only after we detach.
fn await_stop(target: Pid, wanted: WaitStatus, resume: fn(Pid, Option<Signal>) -> nix::Result<()>) -> Result<()> {
    loop {
        match waitpid(target, None)? {
            status if status == wanted => return Ok(()),
            WaitStatus::Stopped(_, signal) => resume(target, Some(signal))?,
            WaitStatus::PtraceEvent(..) => resume(target, None)?,
            WaitStatus::Exited(_, code) => bail!("the program exited with code {code} before it started"),
            WaitStatus::Signaled(_, signal, _) => bail!("the program was ended by {signal} before it started"),
            _ => bail!("the program did not start"),
        }
    }
}

fn step(target: Pid) -> Result<()> {
    ptrace::step(target, None)?;
    await_stop(target, WaitStatus::Stopped(target, Signal::SIGTRAP), ptrace::step)
}

fn system_call(target: Pid, instruction: u64, number: libc::c_long, arguments: [u64; 6]) -> Result<u64> {
    let (saved, [rdi, rsi, rdx, r10, r8, r9]) = (ptrace::getregs(target)?, arguments);
    let registers =
        libc::user_regs_struct { rip: instruction, rax: number as u64, rdi, rsi, rdx, r10, r8, r9, ..saved };
    ptrace::setregs(target, registers)?;
    step(target)?;
    let result = ptrace::getregs(target)?.rax;
    ptrace::setregs(target, saved)?;
    ensure!(result.cast_signed() >= 0, "system call {number} failed with {}", result.cast_signed());
    Ok(result)
}

fn kernel_vdso(target: Pid, memory: &File) -> Result<(u64, Vec<u8>)> {
    let maps = std::fs::read_to_string(format!("/proc/{target}/maps"))?;
    let range =
        maps.lines().find(|line| line.ends_with("[vdso]")).and_then(|line| line.split(' ').next()?.split_once('-'));
    let (from, to) = range.context("the kernel gives it no vDSO")?;
    let (from, to) = (u64::from_str_radix(from, 16)?, u64::from_str_radix(to, 16)?);
    let mut image = vec![0; (to - from) as usize];
    memory.read_exact_at(&mut image, from)?;
    Ok((from, image))
}

/// A new stack holds argc, argv and the environment, each list ending in zero, and then the auxiliary vector.
fn vdso_pointer(memory: &File, stack: u64) -> Result<u64> {
    let word = |at| {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, at).map(|()| u64::from_ne_bytes(bytes))
    };
    let mut at = stack + 8 * (word(stack)? + 2);
    while word(at)? != 0 {
        at += 8;
    }
    at += 8;
    while word(at)? != libc::AT_SYSINFO_EHDR {
        ensure!(word(at)? != libc::AT_NULL, "the auxiliary vector names no vDSO");
        at += 16;
    }
    Ok(at + 8)
}
