//! The processor time and memory of replicas, with all that they have started. Linux only.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use funi_backend::Usage;
use nix::unistd::{SysconfVar, sysconf};
use tokio::sync::Mutex;

/// A rate is taken over at least this long, and one look at all processes serves every function for as long.
const SHORTEST: Duration = Duration::from_millis(500);
const STALE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Meter {
    /// The older one first.
    snapshots: Mutex<Vec<Snapshot>>,
}

struct Snapshot {
    at: Instant,
    processes: HashMap<i32, Process>,
    children: HashMap<i32, Vec<i32>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Process {
    /// Its own, and those of the children that it has waited for.
    ticks: u64,
    pages: u64,
}

impl Meter {
    pub(crate) async fn measure(&self, roots: &[i32]) -> Option<Usage> {
        let mut snapshots = self.snapshots.lock().await;
        snapshots.retain(|snapshot| snapshot.at.elapsed() < STALE);
        while snapshots.len() < 2 || snapshots.last()?.at.elapsed() > SHORTEST {
            if let Some(last) = snapshots.last() {
                tokio::time::sleep(SHORTEST.saturating_sub(last.at.elapsed())).await;
            }
            snapshots.push(tokio::task::spawn_blocking(Snapshot::take).await.ok()??);
            if snapshots.len() > 2 {
                snapshots.remove(0);
                break;
            }
        }
        let [before, now] = &snapshots[..] else { return None };
        let ticks: u64 =
            roots.iter().map(|&root| now.tree(root).ticks.saturating_sub(before.tree(root).ticks)).sum();
        let pages: u64 = roots.iter().map(|&root| now.tree(root).pages).sum();
        let setting = |name| u32::try_from(sysconf(name).ok()??).ok();
        let busy = Duration::from_secs(ticks) / setting(SysconfVar::CLK_TCK)?;
        Some(Usage {
            millicores: 1000.0 * busy.div_duration_f64(now.at - before.at),
            memory_bytes: pages * u64::from(setting(SysconfVar::PAGE_SIZE)?),
        })
    }
}

impl Snapshot {
    fn take() -> Option<Self> {
        let mut snapshot = Self { at: Instant::now(), processes: HashMap::new(), children: HashMap::new() };
        for entry in std::fs::read_dir("/proc").ok()?.flatten() {
            let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            // It may have ended since it was listed.
            if let Some((parent, process)) =
                std::fs::read(entry.path().join("stat")).ok().as_deref().and_then(parse)
            {
                snapshot.processes.insert(id, process);
                snapshot.children.entry(parent).or_default().push(id);
            }
        }
        Some(snapshot)
    }

    fn tree(&self, root: i32) -> Process {
        let mut sum = Process::default();
        let mut unvisited = vec![root];
        // The limit holds should a reused id make a loop.
        for _ in 0..self.processes.len() {
            let Some(id) = unvisited.pop() else { break };
            let process = self.processes.get(&id).copied().unwrap_or_default();
            sum = Process { ticks: sum.ticks + process.ticks, pages: sum.pages + process.pages };
            unvisited.extend(self.children.get(&id).into_iter().flatten());
        }
        sum
    }
}

/// The parent, and the counts, of `proc_pid_stat(5)`.
fn parse(stat: &[u8]) -> Option<(i32, Process)> {
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields: Vec<&str> = after_name.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let process = Process { ticks: (14..=17).map(field).sum::<Option<u64>>()?, pages: field(24)? };
    Some((field(4)?.try_into().ok()?, process))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = b"7 (a) 1 \xff) S 5 7 7 0 -1 4194560 100 0 0 0 1 20 300 4000 20 0 1 0 999 8192 55 1844\n";
        assert_eq!(parse(stat), Some((5, Process { ticks: 4321, pages: 55 })));
    }
}
