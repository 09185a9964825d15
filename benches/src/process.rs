//! A peer's process, which runs only while it answers a request.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::protocol::Reply;

/// It is killed when dropped.
pub struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// The process's stderr, which is all warnings unless it dies.
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`, which reads requests from stdin and replies on stdout.
    pub fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen()?).spawn();
        let mut child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let requests = child.stdin.take().expect("stdin is piped");
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self { child, requests, replies, log })
    }

    /// The operating system's number for it.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends `request`, and waits for the answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        self.set_running(true)?;
        let mut line = String::new();
        let sent = writeln!(self.requests, "{}", serde_json::to_string(request)?);
        if sent.is_err() || self.replies.read_line(&mut line)? == 0 {
            let status = self.child.wait()?;
            let log = String::from_utf8_lossy(&std::fs::read(&self.log)?).into_owned();
            let last_lines: Vec<&str> = log.lines().rev().take(3).collect();
            let last_lines: Vec<&str> = last_lines.into_iter().rev().collect();
            bail!("its process ended with {status}: {}", last_lines.join(" "));
        }
        self.set_running(false)?;
        let reply: Reply =
            serde_json::from_str(&line).with_context(|| format!("it said {line:?}"))?;
        Ok(serde_json::from_value(reply.map_err(|message| anyhow!(message))?)?)
    }

    /// Thread pools spin for a while after their work, on the cores that the next peer needs.
    /// Stopping the process ends that, and leaves the pool as its authors tuned it.
    #[cfg(unix)]
    fn set_running(&self, is_running: bool) -> Result<()> {
        use rustix::process::{Pid, Signal, kill_process};
        let signal = if is_running { Signal::CONT } else { Signal::STOP };
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Without signals, outwaits the longest spin: the 200 ms of Intel's OpenMP.
    #[cfg(not(unix))]
    fn set_running(&self, is_running: bool) -> Result<()> {
        if !is_running {
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
