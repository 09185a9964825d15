//! Runs a test's jobs on threads or on processes.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use fuel_tensor::{DeviceLocation, Result, distributed::ProcessGroup};
use tempfile::TempDir;

pub struct Cluster {
    /// For files that the ranks, and the test's jobs, share.
    pub folder: PathBuf,
    _remover: Option<TempDir>,
    #[cfg(feature = "mpi")]
    processes: Option<processes::Processes>,
}

impl Cluster {
    pub fn of_threads() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            folder: folder.path().to_owned(),
            _remover: Some(folder),
            #[cfg(feature = "mpi")]
            processes: None,
        }
    }

    /// Runs a job that must succeed on every rank.
    #[track_caller]
    pub fn run(&mut self, ranks: usize, work: impl Fn(&ProcessGroup) -> Result<()> + Sync) {
        self.job(ranks, work, |outcome| outcome.unwrap());
    }

    /// Runs a job that must fail on every rank, with `expected` in the error.
    #[track_caller]
    pub fn fails<T>(
        &mut self,
        ranks: usize,
        expected: &str,
        work: impl Fn(&ProcessGroup) -> Result<T> + Sync,
    ) {
        self.job(
            ranks,
            |group| work(group).map(drop),
            |outcome| {
                let error = outcome.unwrap_err().to_string();
                assert!(error.contains(expected), "{expected:?} is not in {error:?}");
            },
        );
    }

    /// Runs a job, and has `check` look at how it ended. A panic counts as an error.
    pub fn job(
        &mut self,
        ranks: usize,
        work: impl Fn(&ProcessGroup) -> Result<()> + Sync,
        check: impl Fn(Result<()>),
    ) {
        #[cfg(feature = "mpi")]
        if let Some(processes) = &mut self.processes {
            return processes.job(ranks, &self.folder, || {
                check(caught(|| ProcessGroup::launch(work)));
            });
        }
        let _alone = take_the_cpu();
        check(caught(|| {
            ProcessGroup::on_devices(&vec![DeviceLocation::Cpu; ranks], work).map(drop)
        }));
    }
}

/// Rank 0 of a group of threads is on the process's own CPU, whose seed all the tests share.
pub fn take_the_cpu() -> MutexGuard<'static, ()> {
    static CPU: Mutex<()> = Mutex::new(());
    CPU.lock().unwrap_or_else(PoisonError::into_inner)
}

fn caught(job: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
    outcome.unwrap_or_else(|_| fuel_tensor::bail!("it panicked"))
}

/// Each rank is this test binary again. It runs the same test, and of that only one job.
#[cfg(feature = "mpi")]
mod processes {
    use std::{env, path::Path, process};

    use super::Cluster;

    const MPIRUN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mpirun-here");
    const JOB: &str = "FUEL_TEST_JOB";
    const FOLDER: &str = "FUEL_TEST_FOLDER";
    const PASSED: &str = "this rank has passed";

    pub struct Processes {
        test: &'static str,
        jobs: usize,
        options: &'static [&'static str],
    }

    impl Cluster {
        /// `test` is the test's path, from the crate's name on.
        pub fn of_processes(test: &'static str) -> Self {
            let (_, test) = test.split_once("::").unwrap();
            let processes = Some(Processes { test, jobs: 0, options: &[] });
            match env::var_os(FOLDER) {
                Some(folder) => Self { folder: folder.into(), _remover: None, processes },
                None => Self { processes, ..Self::of_threads() },
            }
        }

        /// Passes `options` to `mpirun` from now on.
        pub fn with(&mut self, options: &'static [&'static str]) -> &mut Self {
            self.processes.as_mut().unwrap().options = options;
            self
        }
    }

    impl Processes {
        pub fn job(&mut self, ranks: usize, folder: &Path, be_a_rank: impl FnOnce()) {
            self.jobs += 1;
            let number = self.jobs.to_string();
            match env::var(JOB) {
                Ok(wanted) if wanted == number => {
                    be_a_rank();
                    println!("{PASSED}");
                    process::exit(0);
                }
                Ok(_) => return,
                Err(_) => {}
            }
            let mut mpirun = process::Command::new(MPIRUN);
            // A job that has to be ended for its time has hung.
            mpirun.args([&ranks.to_string(), "--timeout", "120"]).args(self.options);
            mpirun.arg(env::current_exe().unwrap());
            mpirun.args(["--exact", self.test, "--include-ignored", "--nocapture"]);
            mpirun.env(JOB, &number).env(FOLDER, folder).env("FUEL_DEVICE", "cpu");
            let output = mpirun.env_remove("RAYON_NUM_THREADS").output().unwrap();
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
            let passed = output.status.success() && stdout.matches(PASSED).count() == ranks;
            assert!(passed, "job {number} on {ranks} ranks:\n{stdout}\n{stderr}");
        }
    }
}
