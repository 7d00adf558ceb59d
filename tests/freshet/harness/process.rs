//! A scratch folder, and `freshet` processes that work in it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::{eventually, files_in, wait_until};

pub struct Workspace {
    folder: TempDir,
    processes: AtomicUsize,
    environment: Vec<(&'static str, String)>,
}

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), processes: AtomicUsize::new(0), environment: Vec::new() }
    }

    /// For each process from now on.
    pub fn set_variable(&mut self, name: &'static str, value: &str) {
        self.environment.push((name, value.to_owned()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The absolute path, as text for SQL or an argument.
    pub fn at(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Makes or replaces a file in one step, as a watched folder wants it.
    pub fn deliver(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(".delivery", content);
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::rename(self.path(".delivery"), self.path(name)).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        File::options().append(true).open(self.path(name)).unwrap().write_all(content.as_ref()).unwrap();
    }

    /// Waits until the job that `run` started has recorded so many more checkpoints.
    pub fn await_checkpoints(&self, more: u64) {
        let number =
            |path: &PathBuf| path.to_str()?.split_once("/manifest-")?.1.rsplit('-').next()?.parse().ok();
        let latest = || files_in(&self.path(".freshet")).iter().filter_map(number).max().unwrap_or(0_u64);
        let wanted = latest() + more;
        wait_until("more checkpoints are taken", || latest() >= wanted);
    }

    /// The binary, with no setting of the machine's in its environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_freshet"));
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_clear().envs([
            ("TZ", "UTC"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true"),
        ]);
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn start(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Process {
        self.start_with(|command| _ = command.args(arguments))
    }

    pub fn start_with(&self, adjust: impl FnOnce(&mut Command)) -> Process {
        let number = self.processes.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|stream| self.path(&format!("process-{number}.{stream}")));
        let mut command = self.command();
        adjust(command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap()));
        Process { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn freshet(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        self.start(arguments).wait()
    }

    /// Saves `sql` as `job.sql`, and starts to run it with some more arguments.
    pub fn start_job(&self, sql: &str, arguments: &[String]) -> Process {
        self.write("job.sql", sql);
        self.start_with(|command| _ = command.args(["run", "job.sql"]).args(arguments))
    }

    pub fn explain_deep(&self, sql: &str, arguments: &[String]) -> Outcome {
        self.write("job.sql", sql);
        self.start_with(|command| _ = command.args(["explain", "--deep", "job.sql"]).args(arguments)).wait()
    }

    pub fn run(&self, sql: &str) -> Outcome {
        self.start_job(sql, &[]).wait()
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> Outcome {
        let status = eventually("the process ends", || self.child.try_wait().unwrap());
        let outcome = Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        self.child.wait().unwrap();
    }

    /// Sends a signal such as `STOP` or `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status();
        assert!(kill.unwrap().success());
    }

    pub fn signal_if_running(&mut self, name: &str) {
        if !self.has_ended() {
            self.signal(name);
        }
    }

    /// The word that follows `phrase` in its log, once it has been logged.
    pub fn logged_after(&mut self, phrase: &str) -> String {
        eventually(&format!("'{phrase}' is logged"), || {
            let (has_ended, log) = (self.has_ended(), self.stderr());
            let word = log
                .split_once(phrase)
                .and_then(|(_, rest)| rest.split_once('\n')?.0.split_whitespace().next());
            assert!(word.is_some() || !has_ended, "{log}");
            word.map(str::to_owned)
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!(
                "--- {}\n{}",
                self.stderr.display(),
                fs::read_to_string(&self.stderr).unwrap_or_default()
            );
        }
    }
}

impl Outcome {
    /// Its standard output, without the last newline.
    #[track_caller]
    pub fn succeeds(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout.trim_end()
    }

    #[track_caller]
    pub fn prints(&self, phrases: &[&str]) {
        for phrase in phrases {
            assert!(self.stdout.contains(phrase), "'{phrase}' is not in:\n{}{}", self.stdout, self.stderr);
        }
    }

    #[track_caller]
    pub fn fails_with(&self, phrases: &[&str]) {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "'{phrase}' is not in:\n{}", self.stderr);
        }
    }
}
